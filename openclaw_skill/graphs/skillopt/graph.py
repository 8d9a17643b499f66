"""SkillOpt as the paper draws it. What we add to it is passed in, from departures.py."""

from collections.abc import Callable, Coroutine, Sequence
from functools import partial, wraps
from typing import Any, NamedTuple, TypedDict

from langgraph.graph import START, StateGraph

from openclaw_skill.errors import BudgetExhausted, InputError
from openclaw_skill.graphs.method import Builder, StopReason, job_node, job_route
from openclaw_skill.graphs.skillopt.context import SkillOptJob, train_split
from openclaw_skill.graphs.skillopt.epochs import compare, meta, slow_update
from openclaw_skill.graphs.skillopt.state import SkillOptOutput, SkillOptState
from openclaw_skill.graphs.skillopt.steps import apply, merge, rank, reflect, roll_out
from openclaw_skill.graphs.skillopt.updates import (
    begin,
    epoch_has_ended,
    finish,
    settle,
    training_has_ended,
    validate,
)

Action = Callable[[SkillOptJob, SkillOptState], Coroutine[Any, Any, SkillOptState]]


class Edge(NamedTuple):
    """A node is left by its first edge whose `when` holds, or else by all those that have no `when`."""

    source: Action
    target: Action
    when: Callable[[SkillOptJob, SkillOptState], bool] | None = None


PAPER = (
    Edge(begin, finish, when=training_has_ended),
    Edge(begin, roll_out),
    # Each step
    Edge(roll_out, reflect),
    Edge(reflect, merge),
    Edge(merge, rank),
    Edge(rank, apply),
    Edge(apply, validate),
    Edge(validate, settle),
    Edge(settle, roll_out),
    # Each epoch but the first
    Edge(settle, compare, when=epoch_has_ended),
    Edge(compare, slow_update),
    Edge(compare, meta),
    Edge(slow_update, validate),
    Edge(meta, validate),
    Edge(settle, finish, when=training_has_ended),
)


class _NoInput(TypedDict):
    pass


def build(departures: Sequence[Edge] = ()) -> Builder:
    builder = StateGraph(SkillOptState, input_schema=_NoInput, output_schema=SkillOptOutput)
    for action in dict.fromkeys(node for edge in (*PAPER, *departures) for node in edge[:2]):
        builder.add_node(action.__name__, job_node(_guarded(action)), input_schema=SkillOptState)
        edges = [edge for edge in (*departures, *PAPER) if edge.source is action]
        targets = [edge.target.__name__ for edge in edges]
        if any(edge.when for edge in edges):
            builder.add_conditional_edges(action.__name__, job_route(partial(_follow, edges)), targets)
        else:
            for target in targets:
                builder.add_edge(action.__name__, target)
    return builder.add_edge(START, "begin")


def _follow(edges: Sequence[Edge], job: SkillOptJob, state: SkillOptState) -> list[str]:
    for edge in edges:
        if edge.when and (edge.target is finish if state["exhausted"] else edge.when(job, state)):
            return [edge.target.__name__]
    return [edge.target.__name__ for edge in edges if not edge.when]


def _guarded(action: Action) -> Action:
    """Restores what no checkpoint holds. Once tokens or time run out, nodes do nothing until `finish`."""

    @wraps(action)
    async def perform(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
        if action is not begin:
            if "solved" not in state:
                raise InputError("version 0.2 wrote this checkpoint: start a new thread, which replays it")
            if state["exhausted"] and action is not finish:
                return {}
            if state["step"] and not job.budget.rollouts:  # a caller resumes the bare graph in a new run
                job.run.restore_spending()
            job.cached(train_split).read(state["shown"])  # the scrubber's memory
        try:
            return await action(job, state)
        except BudgetExhausted as error:
            return {"exhausted": StopReason.of(error)}

    return perform
