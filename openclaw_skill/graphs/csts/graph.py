"""The state machines of CSTS.

    search:     one tree for each task, all at once
    tree:       decompose -> reuse -> candidate x N -> collect -> select -> (next layer | verify -> backtrack)
    candidate:  generate (CSN-Gen) -> assess (CSN-Assess)

Each candidate runs from its rollout to its assessment on its own. They meet only at the argmax.
"""

import asyncio
import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Checkpointer, Send

from openclaw_skill.agents import Agent
from openclaw_skill.errors import BudgetExhausted
from openclaw_skill.graphs.csts.collective import Collective, distinct
from openclaw_skill.graphs.csts.decomposition import most_steps
from openclaw_skill.graphs.csts.settings import SearchSettings
from openclaw_skill.graphs.csts.steps import CandidateState, Found, Steps, TreeState, conclude
from openclaw_skill.graphs.running import Graph, node
from openclaw_skill.models import ModelLike
from openclaw_skill.rollouts import Run
from openclaw_skill.skills import Skill, SkillIndex
from openclaw_skill.skills.tree import Tree
from openclaw_skill.tasks import Task

_SUPERSTEPS = 1_000_000  # the settings bound a search; inside another graph it would inherit a limit of 25


def tree_graph(collective: Collective) -> Graph:
    """Only ever awaited, so its steps and edges are plain coroutines, which LangGraph runs fastest."""
    steps = Steps(collective)
    candidate = StateGraph(CandidateState, output_schema=Found)
    candidate.add_sequence([steps.generate, steps.assess])
    candidate.add_edge(START, "generate")

    tree = StateGraph(TreeState)
    for step in (steps.decompose, steps.reuse, steps.collect, steps.select, steps.verify, steps.backtrack):
        tree.add_node(step)
    tree.add_node("candidate", candidate.compile(name="candidate"))
    tree.add_edge(START, "decompose")
    tree.add_edge("decompose", "reuse")
    tree.add_conditional_edges("reuse", steps.fan_out, ["candidate", "select"])
    tree.add_edge("candidate", "collect")
    tree.add_conditional_edges("collect", steps.fan_out, ["candidate", "select"])
    tree.add_conditional_edges("select", partial(_onward, "backtrack"), ["reuse", "verify", "backtrack"])
    tree.add_edge("verify", "backtrack")
    tree.add_conditional_edges("backtrack", partial(_onward, END), ["reuse", "verify", END])
    return tree.compile(name="tree").with_config(recursion_limit=_SUPERSTEPS)


async def _onward(otherwise: str, state: TreeState) -> str:
    if not state["paths"]:
        return otherwise
    return "verify" if len(state["paths"][0]) == len(state["tree"]["steps"]) else "reuse"


class SearchState(TypedDict, total=False):
    trees: Annotated[list[str], operator.add]  # task ids, which are also the ids of the "tree" records
    stopped: Annotated[list[str], operator.add]  # what the budget cut short
    task: str


def search_graph(
    run: Run,
    tasks: Sequence[Task],
    agents: Sequence[Agent],
    synthesizer: ModelLike,
    judges: Sequence[ModelLike],
    *,
    settings: SearchSettings | None = None,
    siblings: Sequence[Task] = (),
    library: Sequence[Skill] = (),
    seed: int = 0,
    checkpointer: Checkpointer = None,
) -> Graph:
    """Grow a tree for each of `tasks`. Transfer is measured on them, and on any further `siblings`."""
    known = {task.id: task for task in (*siblings, *tasks)}
    named = {agent.name: agent for agent in distinct(agents)}
    settings = settings or SearchSettings()
    collective = Collective(run, known, named, synthesizer, judges, settings, SkillIndex(library), seed)
    grower = tree_graph(collective)
    # Enough trees to keep every worker busy. Thousands more would only hold memory while they queue.
    slots = asyncio.Semaphore(4 * run.concurrency)

    async def grow(state: SearchState) -> SearchState:
        try:
            async with slots:
                await grower.ainvoke({"task": state["task"]})
        except BudgetExhausted as error:
            if data := run.store.record("tree", state["task"]):
                conclude(collective, Tree.model_validate(data), str(error))
            return {"trees": [state["task"]] if data else [], "stopped": [str(error)]}
        return {"trees": [state["task"]]}

    async def schedule(_: SearchState) -> SearchState:
        return {}

    def next_trees(state: SearchState) -> list[Send] | str:
        waiting = [] if state.get("stopped") else tasks[len(state.get("trees", ())) :]
        return [Send("tree", {"task": task.id}) for task in _affordable(collective, waiting)] or END

    tree_node = node(grow)
    tree_node.deps = [grower]  # so that drawings and streams show the inner graph
    builder = StateGraph(SearchState).add_node("schedule", node(schedule)).add_node("tree", tree_node)
    builder.add_edge(START, "schedule").add_edge("tree", "schedule")
    builder.add_conditional_edges("schedule", next_trees, ["tree", END])
    return builder.compile(checkpointer, name="csts").with_config(recursion_limit=_SUPERSTEPS)


def _affordable(collective: Collective, tasks: Sequence[Task]) -> Sequence[Task]:
    """All of the tasks, or under a budget those that fit even if no trial is skipped, and at least one.

    So a budget leaves whole trees, not many half-grown ones.
    """
    budget, settings, models = collective.run.budget, collective.settings, len(collective.agents)
    if min(budget.max_tokens, budget.max_seconds) < math.inf:
        tasks = tasks[: max(1, collective.run.concurrency // models)]
    attempts, targets = models if models > 1 else settings.self_samples, max(1, settings.siblings)
    trials = attempts * (1 + settings.examples) * max(1, models - 1) * targets
    layer = attempts + models * targets * settings.lift + trials
    left = budget.rollouts_left
    for count, task in enumerate(tasks):
        left -= layer * most_steps(task, settings) * settings.beam + 1
        if left < 0:
            return tasks[: max(1, count)]
    return tasks
