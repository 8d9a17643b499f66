"""The state machines of CSTS.

    search:     one tree for each task, all at once
    tree:       decompose -> reuse -> candidate x N -> collect -> select -> (next layer | verify -> backtrack)
    candidate:  generate (CSN-Gen) -> assess (CSN-Assess)

Each candidate runs from its rollout to its assessment on its own. They meet only at the argmax.
"""

import operator
from collections.abc import Sequence
from functools import cache, partial
from typing import Annotated, TypedDict
from uuid import uuid4

from langgraph.config import get_config
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from openclaw_skill.errors import BudgetExhausted
from openclaw_skill.graphs.csts import steps
from openclaw_skill.graphs.csts.collective import Search
from openclaw_skill.graphs.csts.decomposition import most_steps
from openclaw_skill.graphs.method import Builder, StopReason, job_node, job_route
from openclaw_skill.graphs.running import Graph
from openclaw_skill.skills.tree import Tree
from openclaw_skill.tasks import Task


class SearchState(TypedDict, total=False):
    trees: Annotated[list[str], operator.add]  # task ids, which are also the ids of the "tree" records
    stopped: Annotated[list[str], operator.add]  # a `StopReason` from each tree that the budget cut short
    task: str


class NoOutput(TypedDict):
    """Candidates run side by side, and write nothing to their tree's state."""


@cache
def tree_graph() -> Graph:
    """Only ever awaited, so its steps and edges are plain coroutines, which LangGraph runs fastest."""
    candidate: Builder = StateGraph(steps.CandidateState, output_schema=NoOutput)
    candidate.add_sequence([steps.generate, steps.assess])
    candidate.add_edge(START, "generate")

    tree: Builder = StateGraph(steps.TreeState)
    for step in (steps.decompose, steps.reuse, steps.collect, steps.select, steps.verify, steps.backtrack):
        tree.add_node(step)
    tree.add_node("candidate", candidate.compile(name="candidate"))
    tree.add_edge(START, "decompose")
    tree.add_edge("decompose", "reuse")
    tree.add_conditional_edges("reuse", steps.fan_out, ["candidate", "select"])
    tree.add_edge("candidate", "collect")
    tree.add_conditional_edges("collect", steps.fan_out, ["candidate", "select"])
    tree.add_conditional_edges("select", partial(steps.onward, "backtrack"), ["reuse", "verify", "backtrack"])
    tree.add_edge("verify", "backtrack")
    tree.add_conditional_edges("backtrack", partial(steps.onward, END), ["reuse", "verify", END])
    return tree.compile(name="tree").with_config(recursion_limit=1_000_000)


def search_graph() -> Builder:
    search = StateGraph(SearchState)
    search.add_node("schedule", job_node(schedule)).add_node("tree", job_node(grow, tree_graph()))
    search.add_edge(START, "schedule").add_edge("tree", "schedule")
    return search.add_conditional_edges("schedule", job_route(next_trees), ["tree", END])


async def schedule(job: Search, state: SearchState) -> SearchState:
    """Where a group of trees meets, so that the next group is sized by the budget that is left."""
    return {}


def next_trees(job: Search, state: SearchState) -> list[Send] | str:
    waiting = [] if state["stopped"] else job.tasks.train[len(state["trees"]) :]
    return [Send("tree", {"task": task.id}) for task in _affordable(job, waiting)] or END


async def grow(job: Search, state: SearchState) -> SearchState:
    task, growing = state["task"], job.cached(steps.Growing)
    # Under a new name, a tree that was stopped starts over, and replays its stored rollouts and replies.
    # (`checkpointer=False` would do that too, but LangGraph fails on it under durability="sync".)
    inherited = get_config()["configurable"]
    renamed = {**inherited, "checkpoint_ns": f"{inherited['checkpoint_ns']}-{uuid4().hex}"}
    try:
        async with growing.slots:
            await tree_graph().ainvoke({"task": task}, {"configurable": renamed})
    except BudgetExhausted as error:
        reason = StopReason.of(error).value
        if tree := job.recorded(Tree, task):
            steps.conclude(job, tree, reason)
        return {"trees": [task] if tree else [], "stopped": [reason]}
    finally:
        growing.trees.pop(task, None)
    return {"trees": [task]}


def _affordable(job: Search, tasks: Sequence[Task]) -> Sequence[Task]:
    """All of the tasks, or under a budget those that fit even if no trial is skipped, and at least one.

    So a budget leaves whole trees, not many half-grown ones.
    """
    settings, models = job.method.settings, len(job.agents)
    if job.run.budget.is_metered:
        tasks = tasks[: max(1, job.run.concurrency // models)]
    attempts, targets = models if models > 1 else settings.self_samples, max(1, settings.siblings)
    candidates = 2 * attempts if settings.examples else attempts
    baselines = models * targets if settings.lift else 0
    trials = baselines + candidates * max(1, models - 1) * targets
    layer = attempts + (trials if settings.assess else attempts * settings.retries + models)
    left = job.budget.rollouts_left
    for count, task in enumerate(tasks):
        left -= layer * most_steps(task, settings) * settings.beam + 1
        if left < 0:
            return tasks[: max(1, count)]
    return tasks
