"""SkillOpt as a state machine.

roll_out -> reflect -> merge -> rank -> apply -> validate -> settle      each step
            ^-- revisit <--------'                                       while its rounds fix failures
compare -> slow_update + meta -----------------> validate -> settle      each epoch but the first
prune -----------------------------------------> validate -> settle      at the end, for each edit
"""

from collections.abc import Awaitable, Callable
from functools import partial, update_wrapper
from typing import Any

from langgraph.graph import START, StateGraph

from openclaw_skill.errors import BudgetExhausted, FatalError
from openclaw_skill.graphs.method import Builder, Job, job_node, job_route
from openclaw_skill.graphs.skillopt.epochs import compare, meta, slow_update
from openclaw_skill.graphs.skillopt.lab import Lab
from openclaw_skill.graphs.skillopt.pruning import prune
from openclaw_skill.graphs.skillopt.rounds import revisit, worth_another_round
from openclaw_skill.graphs.skillopt.spending import OUT_OF_ROLLOUTS, smallest_budget
from openclaw_skill.graphs.skillopt.state import Outcome, Start, State
from openclaw_skill.graphs.skillopt.steps import apply, merge, rank, reflect, roll_out
from openclaw_skill.graphs.skillopt.updates import approve, new_update, retry, settle, totals, validate

Step = Callable[[Lab, State], Awaitable[State]]


def build() -> Builder:
    builder = StateGraph(State, input_schema=Start, output_schema=Outcome)
    fast = (roll_out, reflect, merge, rank, revisit, apply)
    for step in (begin, *fast, validate, approve, settle, retry, compare, slow_update, meta, prune, finish):
        builder.add_node(
            step.__name__, job_node(update_wrapper(partial(_perform, step), step)), input_schema=State
        )

    builder.add_edge(START, "begin")
    builder.add_conditional_edges("begin", _after_begin, ["roll_out", "finish"])
    builder.add_edge("roll_out", "reflect").add_edge("reflect", "merge").add_edge("merge", "rank")
    builder.add_conditional_edges("rank", job_route(_after_rank), ["revisit", "apply"])
    builder.add_edge("revisit", "reflect").add_edge("apply", "validate")
    builder.add_conditional_edges("validate", job_route(_after_validate), ["approve", "settle"])
    builder.add_conditional_edges("approve", _after_approve, ["validate", "settle"])
    builder.add_conditional_edges(
        "settle", job_route(_after_settle), ["roll_out", "retry", "compare", "prune", "finish"]
    )
    builder.add_edge("retry", "validate")
    builder.add_edge("compare", "slow_update").add_edge("compare", "meta")
    builder.add_edge(["slow_update", "meta"], "validate")
    builder.add_conditional_edges("prune", _after_prune, ["validate", "finish"])
    return builder


async def begin(lab: Lab, _: State) -> State:
    version = lab.run.store.add_skill(lab.initial)
    state: State = {"skill": version, "base": version, "kept": [], "pruned_to": 0}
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
    return {"stop_reason": reason, "rollouts": lab.share.rollouts}


def _after_begin(state: State) -> str:
    return "finish" if state["stop_reason"] else "roll_out"


def _after_rank(job: Job[Any], state: State) -> str:
    again = not state["exhausted"] and worth_another_round(job.method.lab(job), state)
    return "revisit" if again else "apply"


def _after_validate(job: Job[Any], state: State) -> str:
    passed = not state["exhausted"] and state["update"]["decision"] == "accepted"
    return "approve" if job.method.approval and passed and state["update"]["stage"] != "change" else "settle"


def _after_approve(state: State) -> str:
    return "settle" if "decision" in state["update"] else "validate"


def _after_settle(job: Job[Any], state: State) -> str:
    lab = job.method.lab(job)
    if state["exhausted"]:
        return "finish"
    settings, step, update = lab.settings, state["step"], state["update"]
    sunk = update["stage"] == "step" and update["decision"] == "rejected" and len(state["patches"]) > 1
    if sunk and settings.screen and lab.spare_rollouts >= 0:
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


async def _perform(step: Step, job: Job[Any], state: State) -> State:
    """Once tokens or time run out, nodes do nothing until `finish`."""
    if step not in (begin, finish) and state["exhausted"]:
        return {}
    try:
        return await step(job.method.lab(job), state)
    except BudgetExhausted as error:
        return {"exhausted": str(error)}
