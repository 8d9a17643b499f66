"""SkillOpt as a state machine.

roll_out -> reflect -> merge -> rank -> apply -> validate -> settle      each step
            ^-- revisit <--------'                                       while its rounds fix failures
compare -> slow_update + meta -----------------> validate -> settle      each epoch but the first
prune -----------------------------------------> validate -> settle      at the end, for each edit
"""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from langgraph.graph import START, StateGraph
from langgraph.types import Checkpointer

from openclaw_skill.agents import Agent
from openclaw_skill.errors import BudgetExhausted, FatalError, InputError
from openclaw_skill.graphs.publishing import scrubber_for
from openclaw_skill.graphs.running import Graph, node
from openclaw_skill.graphs.skillopt.cases import Evidence
from openclaw_skill.graphs.skillopt.epochs import compare, meta, slow_update
from openclaw_skill.graphs.skillopt.lab import Lab
from openclaw_skill.graphs.skillopt.pruning import prune
from openclaw_skill.graphs.skillopt.rounds import revisit, worth_another_round
from openclaw_skill.graphs.skillopt.settings import OptimizeSettings
from openclaw_skill.graphs.skillopt.spending import OUT_OF_ROLLOUTS, smallest_budget
from openclaw_skill.graphs.skillopt.state import Outcome, Start, State
from openclaw_skill.graphs.skillopt.steps import apply, merge, rank, reflect, roll_out
from openclaw_skill.graphs.skillopt.updates import approve, new_update, retry, settle, totals, validate
from openclaw_skill.models import ModelLike
from openclaw_skill.rollouts import Run
from openclaw_skill.skills import Skill
from openclaw_skill.tasks import Task

Step = Callable[[Lab, State], Awaitable[State]]


def skillopt_graph(
    run: Run,
    train: Sequence[Task],
    val: Sequence[Task],
    agent: Agent,
    optimizer: ModelLike,
    skill: Skill,
    *,
    settings: OptimizeSettings | None = None,
    companions: Sequence[Skill] = (),
    max_rollouts: float | None = None,
    prefix: str = "",
    seed: int = 0,
    evidence: Sequence[Evidence] = (),
    approval: bool = False,
    checkpointer: Checkpointer = None,
) -> Graph:
    """Refine `skill`, next to fixed `companions`, within `max_rollouts` of the run's budget.

    The output holds the best skill's version, the stop reason and the rollouts used. Record ids start with
    `prefix`. With `approval`, each update that passes the gate interrupts the graph.
    """
    if not (train and val):
        raise InputError("optimizing a skill needs train tasks and selection tasks")
    scrub = scrubber_for(train, own=skill)
    for trace in evidence:
        scrub.read_messages(trace.messages)
    lab = Lab(
        run,
        {task.id: task for task in train},
        {task.id: task for task in val},
        agent,
        run.model(optimizer, "optimizer"),
        skill,
        settings or OptimizeSettings(),
        companions,
        math.inf if max_rollouts is None else max_rollouts,
        prefix,
        seed,
        evidence,
        scrub,
    )
    builder = StateGraph(State, input_schema=Start, output_schema=Outcome)
    fast = (roll_out, reflect, merge, rank, revisit, apply)
    for step in (begin, *fast, validate, approve, settle, retry, compare, slow_update, meta, prune, finish):
        builder.add_node(step.__name__, node(partial(_perform, step, lab)), input_schema=State)

    builder.add_edge(START, "begin")
    builder.add_conditional_edges("begin", _after_begin, ["roll_out", "finish"])
    builder.add_edge("roll_out", "reflect").add_edge("reflect", "merge").add_edge("merge", "rank")
    builder.add_conditional_edges("rank", partial(_after_rank, lab), ["revisit", "apply"])
    builder.add_edge("revisit", "reflect").add_edge("apply", "validate")
    builder.add_conditional_edges("validate", partial(_after_validate, approval), ["approve", "settle"])
    builder.add_conditional_edges("approve", _after_approve, ["validate", "settle"])
    builder.add_conditional_edges(
        "settle", partial(_after_settle, lab), ["roll_out", "retry", "compare", "prune", "finish"]
    )
    builder.add_edge("retry", "validate")
    builder.add_edge("compare", "slow_update").add_edge("compare", "meta")
    builder.add_edge(["slow_update", "meta"], "validate")
    builder.add_conditional_edges("prune", _after_prune, ["validate", "finish"])
    # The epochs bound the loop, and a large train split needs more steps than LangGraph allows by default.
    return builder.compile(checkpointer, name="skillopt").with_config(recursion_limit=1_000_000)


async def begin(lab: Lab, _: State) -> State:
    version = lab.run.store.add_skill(lab.initial)
    state: State = {"skill": version, "base": version, "kept": [], "pruned_to": 0, "paid": []}
    state |= {"step": 0, "updates": 0, "progress_at": 0, "buffer": [], "memo": "", "latest": {}}
    state |= {"misses": {}, "tries": {}, "wins": {}, "optimizer_read": False, "optimizer_error": ""}
    start = {**new_update(lab, state, "start", lab.initial, []), **totals(lab)}
    state["start"] = {**start, "decision": "accepted", "reason": "The starting skill."}
    enough = lab.rollouts_left >= smallest_budget(len(lab.val) * lab.settings.gate)
    return {**state, "stop_reason": "" if enough else OUT_OF_ROLLOUTS, "exhausted": ""}


async def finish(lab: Lab, state: State) -> State:
    if state["optimizer_error"] and not state["optimizer_read"]:
        problem = f"no proposal of the optimizer could be read: {state['optimizer_error']}"
        if not state["progress_at"]:
            raise FatalError(problem)
        lab.run.say(f"Only edits that need no model were made, since {problem}")
    reason = state["stop_reason"] or state["exhausted"] or "the last epoch ended"
    return {"stop_reason": reason, "rollouts": len(lab.paid)}


def _after_begin(state: State) -> str:
    return "finish" if state["stop_reason"] else "roll_out"


def _after_rank(lab: Lab, state: State) -> str:
    again = not state["exhausted"] and worth_another_round(_with_ledger(lab, state), state)
    return "revisit" if again else "apply"


def _after_validate(approval: bool, state: State) -> str:
    passed = not state["exhausted"] and state["update"]["decision"] == "accepted"
    return "approve" if approval and passed and state["update"]["stage"] != "change" else "settle"


def _after_approve(state: State) -> str:
    return "settle" if "decision" in state["update"] else "validate"


def _after_settle(lab: Lab, state: State) -> str:
    if state["exhausted"]:
        return "finish"
    settings, step, update = lab.settings, state["step"], state["update"]
    sunk = update["stage"] == "step" and update["decision"] == "rejected" and len(state["patches"]) > 1
    if sunk and settings.screen and _with_ledger(lab, state).spare_rollouts >= 0:
        return "retry"
    if state["phase"] != "prune" and not state["stop_reason"]:
        epoch_ended = state["phase"] == "step" and step % lab.steps_per_epoch == 0
        if epoch_ended and lab.epoch(step) > 1 and (settings.slow_update or settings.meta_skill):
            return "compare"
        if step < lab.steps:
            return "roll_out"
    return "prune" if settings.prune and settings.gate else "finish"


def _after_prune(state: State) -> str:
    return "validate" if state["update"] and not state["exhausted"] else "finish"


async def _perform(step: Step, lab: Lab, state: State) -> State:
    """Run a node and book its rollouts. Once tokens or time run out, nodes do nothing until `finish`."""
    if step is begin:
        return await step(lab, state)
    if state["exhausted"] and step is not finish:
        return {}
    lab = _with_ledger(lab, state)
    try:
        update = await step(lab, state)
    except BudgetExhausted as error:
        update = {"exhausted": str(error)}
    return {**update, "paid": sorted(lab.paid)} if len(lab.paid) > len(state["paid"]) else update


def _with_ledger(lab: Lab, state: State) -> Lab:
    return replace(lab, paid=set(state["paid"]))
