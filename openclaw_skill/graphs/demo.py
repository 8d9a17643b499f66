"""The demo: two small local models learn skills on generated tasks, and a LangGraph app uses them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from langchain_core.messages import BaseMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph

from openclaw_skill.agents.skill_agent import skill_agent
from openclaw_skill.bridge import blocking
from openclaw_skill.graphs.csts import load_trees
from openclaw_skill.graphs.learn import alearn
from openclaw_skill.graphs.result import Result
from openclaw_skill.models import ModelLike
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.rollouts import RunOptions, RunStore
from openclaw_skill.sandboxes import SandboxProvider, Snapshot, resolve_sandbox
from openclaw_skill.skills.tree import Tree
from openclaw_skill.tasks import Attempt, Task, TaskSet
from openclaw_skill.tasks.generated import generate_tasks
from openclaw_skill.tasks.score import verify
from openclaw_skill.tools import sandbox_tools

FAMILIES = ("logs", "git", "text", "config")
# What keeps the demo within minutes on a CPU. Everything else is the default preset.
SEARCH = {"synthesize": "solved", "backtracks": 0, "pairs": "off"}
OPTIMIZE = {"epochs": 1, "proposals": 4}
_REPLY_TOKENS = 64


@dataclass(frozen=True)
class AppRun:
    """What the app did with one request."""

    messages: list[BaseMessage]
    score: float


@dataclass(frozen=True)
class Demo:
    result: Result
    trees: list[Tree]
    app_runs: list[AppRun]


class AppState(MessagesState):
    score: float


def smol(size: str) -> ChatLocal:
    return ChatLocal(model=f"HuggingFaceTB/SmolLM2-{size}-Instruct", max_tokens=_REPLY_TOKENS)


async def arun_demo(
    out: str | Path,
    model: ModelLike | None = None,
    teacher: ModelLike | None = None,
    tasks: TaskSet | None = None,
    **options: Unpack[RunOptions],
) -> Demo:
    """Both models search, the teacher writes and judges, and the skills are proven for `model`."""
    model, teacher = model or smol("360M"), teacher or smol("1.7B")
    tasks = tasks or generate_tasks(FAMILIES, steps=2, train=4, val=4, test=6, seed=1, max_turns=2)
    result = await alearn(
        tasks,
        [model, teacher],
        target=model,
        judges=[teacher],
        search=SEARCH,
        optimize=OPTIMIZE,
        out=out,
        **options,
    )
    if options.get("dry_run"):
        return Demo(result, [], [])
    with RunStore(out) as store:
        trees = load_trees(store)
    one_of_each = {task.family: task for task in tasks.test}.values()
    sandboxes = resolve_sandbox(options.get("sandbox"), network=options.get("network", False))
    try:
        runs = [await _use_in_an_app(model, result.out / "skills", task, sandboxes) for task in one_of_each]
    finally:
        await sandboxes.aclose()
    return Demo(result, trees, runs)


run_demo = blocking(arun_demo)


async def _use_in_an_app(model: ModelLike, skills: Path, task: Task, sandboxes: SandboxProvider) -> AppRun:
    """A graph of two nodes: an agent that reads the saved SKILL.md folders, then the task's checker."""
    async with sandboxes.open(Snapshot.of(task.files)) as sandbox:
        await sandbox.exec(task.setup or "true")

        async def check(state: AppState) -> dict[str, Any]:
            return {"score": (await verify(Attempt(task, "", state["messages"], sandbox, sandboxes))).value}

        tools = sandbox_tools(sandbox, ["exec"])
        builder = StateGraph(AppState)
        builder.add_node("worker", skill_agent(model, tools, skills=skills, max_turns=task.max_turns))
        builder.add_node("check", check).add_edge(START, "worker").add_edge("worker", "check")
        state = await builder.compile().ainvoke({"messages": [HumanMessage(task.prompt)], "score": 0})
    return AppRun(state["messages"], state["score"])
