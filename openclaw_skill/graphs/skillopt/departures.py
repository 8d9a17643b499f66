"""The nodes that the paper does not have, and the edges by which they join its graph."""

import math
from collections.abc import Sequence
from dataclasses import replace

from langgraph.types import interrupt

from openclaw_skill.graphs.skillopt import spending
from openclaw_skill.graphs.skillopt.consolidation import consolidate, is_untidy
from openclaw_skill.graphs.skillopt.context import SkillOptJob, last_step, on_train, on_val
from openclaw_skill.graphs.skillopt.graph import Edge
from openclaw_skill.graphs.skillopt.second_look import may_be_noise, second_look
from openclaw_skill.graphs.skillopt.state import Patch, SkillOptState, Update, edit_record, edits_of
from openclaw_skill.graphs.skillopt.steps import apply, draft, rank, reflect
from openclaw_skill.graphs.skillopt.updates import (
    candidate,
    finish,
    new_update,
    settle,
    training_has_ended,
    validate,
)
from openclaw_skill.rollouts import Request, Rollout
from openclaw_skill.skills.edits import APPLIED, Edit, EditReport, apply_edits, diff
from openclaw_skill.skills.markdown import render_skill

_MOST_IDLE = 2  # rounds in a row


def worth_another_round(job: SkillOptJob, state: SkillOptState) -> bool:
    """Reflection has lately fixed something, and there are failures, edits and rollouts enough for more."""
    settings, round_ = job.method.settings, state["round"]
    edits = settings.edits_allowed(state["step"], last_step(job))
    return (
        round_["number"] < settings.rounds
        and round_["idle"] < min(_MOST_IDLE, round_["number"])
        and (edits is None or len(edits_of(*state["patches"])) < edits)
        and spending.affords_round(job, _revisits(job, state))
    )


async def revisit(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """Queue the failures that are left under the draft, which may fix some of them in passing."""
    number, batch = state["round"]["number"] + 1, state["round"]["failed"]
    job.run.say(f"Step {state['step']}, round {number}: {len(batch)} failures are left")
    job.start(_revisits(job, state))
    return {"round": state["round"] | {"number": number, "batch": batch, "drafted": state["patches"]}}


def _revisits(job: SkillOptJob, state: SkillOptState) -> list[Request]:
    return on_train(job, draft(job, state["skill"], state["patches"]), state["round"]["failed"])


def may_have_been_sunk(job: SkillOptJob, state: SkillOptState) -> bool:
    update = Update(**state["update"])
    sunk = (
        update.stage == "step"
        and update.decision == "rejected"
        and state["patches"] != _as_screened(state)[:1]
    )
    return sunk and job.method.settings.screen and spending.spare(job) >= 0


async def retry(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """One bad patch can sink the good ones beside it, so the best gets a second chance alone."""
    return candidate(job, state, "retry", _as_screened(state)[:1])


def _as_screened(state: SkillOptState) -> list[Patch]:
    return state["joined"] or state["patches"]


def needs_approval(job: SkillOptJob, state: SkillOptState) -> bool:
    update = Update(**state["update"])
    return job.method.approval and update.decision == "accepted" and update.stage != "change"


async def approve(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """Pause for a person. Resume with True, with False, or with a changed body, which is validated again."""
    update = state["update"]
    current, proposed = job.run.store.skill(update["parent"]), job.run.store.skill(update["candidate"])
    answer = None
    while not isinstance(answer, bool | str):  # raising would leave the thread stuck on its stored answer
        answer = interrupt({**update, "diff": diff(current, proposed), "body": proposed.body})
    if answer is False:
        return {"update": {**update, "decision": "refused", "reason": "A person refused it."}}
    if answer is True or (changed := replace(proposed, body=answer)).content == proposed.content:
        return {}
    render_skill(changed)
    edit = edit_record(EditReport(Edit("rewrite", changed.body), APPLIED, diff(current, changed)), "person")
    return {"update": new_update(job, state, "change", changed, [edit]), "patches": []}


def time_to_prune(job: SkillOptJob, state: SkillOptState) -> bool:
    return job.method.settings.prune and job.method.settings.gate and training_has_ended(job, state)


async def prune(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """Edits ride in beside good ones, so make a candidate without the next. With none, `update` is empty."""
    kept, current = state["kept"], job.run.store.skill(state["skill"])
    for index, patch in list(enumerate(kept["patches"]))[kept["earned"] :]:
        others = edits_of(*kept["patches"][:index], *kept["patches"][index + 1 :])
        without, reports = apply_edits(job.run.store.skill(kept["base"]), others)
        fixed = patch.get("fixed") or list(filter(None, patch.get("seen", ())))
        affordable = spending.affords(job, on_val(job, without), pairs=len(fixed))
        if not (others and affordable) or any(report.status != APPLIED for report in reports):
            continue
        # The selection split may hold no task that needs this edit. Then the train tasks speak for it.
        job.start(on_train(job, without, fixed))
        scores = [_total(await job.rollouts(on_train(job, skill, fixed))) for skill in (current, without)]
        removed = edit_record(EditReport(edits_of(patch)[0], APPLIED, diff(current, without)), patch["style"])
        update = {**new_update(job, state, "prune", without, [removed]), "ties": scores[1] >= scores[0]}
        return {"phase": "prune", "kept": kept | {"earned": index}, "update": update}
    return {"phase": "prune", "update": {}}


def _total(rollouts: Sequence[Rollout]) -> float:
    """An error makes it NaN, which is never a tie: nothing then shows that the edit can go."""
    return sum(math.nan if rollout.score is None else rollout.score for rollout in rollouts)


DEPARTURES = (
    Edge(rank, revisit, when=worth_another_round),
    Edge(revisit, reflect),
    Edge(apply, consolidate, when=is_untidy),
    Edge(consolidate, validate),
    Edge(validate, second_look, when=may_be_noise),
    Edge(second_look, approve, when=needs_approval),
    Edge(second_look, settle),
    Edge(settle, retry, when=may_have_been_sunk),
    Edge(retry, validate),
    Edge(validate, approve, when=needs_approval),
    Edge(approve, validate, when=lambda _, state: state["update"]["decision"] == "pending"),
    Edge(approve, settle),
    Edge(settle, prune, when=time_to_prune),
    Edge(prune, finish, when=lambda _, state: not state["update"]),
    Edge(prune, validate),
)
