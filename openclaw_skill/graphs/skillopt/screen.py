"""The screen: before a proposal may cost a validation, it must fix a train failure that it aims at."""

import math
from collections.abc import Sequence
from typing import Any, cast

from openclaw_skill.errors import InputError, ModelError
from openclaw_skill.graphs.skillopt.cases import Case, memorised
from openclaw_skill.graphs.skillopt.context import SkillOptJob, edited, on_train, train_split
from openclaw_skill.graphs.skillopt.proposers import Briefing, Draft, Proposer
from openclaw_skill.graphs.skillopt.state import Patch, Proposal, edit_record, patch_of
from openclaw_skill.skills.edits import APPLIED, Edit

Screened = tuple[Proposal, Patch | None]  # no patch if it goes no further


async def propose(
    job: SkillOptJob, style: Proposer, briefing: Briefing, failures: Sequence[Case], record: Proposal
) -> Screened:
    """Write a draft, and run it on `failures`. With none to run, it goes on unscreened."""

    def ending(outcome: str, reason: str, edits: Sequence[Edit] = (), **evidence: Any) -> Screened:
        patch = cast(Patch, {**patch_of(style.name, *edits), "reads": style.reads, **evidence})
        return record.model_copy(update={"outcome": outcome, "reason": reason}), patch if edits else None

    try:
        draft = await style.propose(briefing)
    except ModelError as error:
        return ending("unreadable", str(error))
    if not isinstance(draft, Draft):
        raise InputError(f"proposer {style.name} must return a Draft, not {type(draft).__name__}")
    skill, reports = edited(job, briefing.skill, draft.edits)
    record.analysis = job.cached(train_split).scrub(draft.analysis)
    record.edits = [edit_record(report, style.name) for report in reports]
    if draft.edits and not failures:
        return ending("unscreened", "It was not screened.", [report.edit for report in reports])
    if not (edits := [report.edit for report in reports if report.status == APPLIED]):
        return ending("empty", "No edit could be applied." if reports else "It proposes no edit.")

    # Fixing a task by stating its answer says nothing about other tasks.
    given_away = memorised(edits, job.tasks.train) if style.reads == "failures" else set()
    before = {case.task_id: case.score for case in failures if case.task_id not in given_away}
    if not before:
        return ending("screened out", "It states the answers of its train tasks.")
    rollouts = await job.rollouts(on_train(job, skill, before))
    gains = {r.task_id: r.score - before[r.task_id] for r in rollouts if r.score is not None}
    if not gains:
        return ending("unscreened", "Its screen could not be scored.", edits)
    gain, fixed = math.fsum(gains.values()) / len(failures), [task for task in gains if gains[task] > 0]
    record.tried, record.gain = len(gains), gain
    reason = f"It improved {len(fixed)} of {len(gains)} failed train tasks."
    return (
        ending("passed", reason, edits, gain=gain, fixed=fixed)
        if gain > 0
        else ending("screened out", reason)
    )
