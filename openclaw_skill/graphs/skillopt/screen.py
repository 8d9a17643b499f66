"""The screen: before a proposal may cost a validation, it must fix a train failure that it aims at."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from openclaw_skill.errors import ModelError
from openclaw_skill.graphs.skillopt.cases import Case
from openclaw_skill.graphs.skillopt.examples import memorised
from openclaw_skill.graphs.skillopt.lab import Lab
from openclaw_skill.graphs.skillopt.state import Patch, patch_of
from openclaw_skill.graphs.skillopt.styles import MINIBATCH_STYLES, Draft
from openclaw_skill.rollouts import Json
from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import APPLIED, EditReport


@dataclass(frozen=True)
class Proposal:
    record: Json
    patch: Patch | None = None  # None if it goes no further


def edit_record(report: EditReport, style: str) -> Json:
    return {**vars(report.edit), "style": style, "status": report.status, "diff": report.diff}


async def propose(
    lab: Lab, skill: Skill, style: str, write: Callable[[], Awaitable[Draft]], failures: Sequence[Case]
) -> Proposal:
    """Write a draft, and run it on `failures`. With none to run, it goes on unscreened."""
    record: Json = {"style": style, "analysis": "", "edits": [], "tried": 0, "gain": None}

    def ending(outcome: str, reason: str, patch: Patch | None = None) -> Proposal:
        return Proposal({**record, "outcome": outcome, "reason": reason}, patch)

    try:
        draft = await write()
    except ModelError as error:
        return ending("unreadable", str(error))
    edited, reports = lab.edited(skill, draft.edits)
    record |= {"analysis": lab.scrub(draft.analysis), "edits": [edit_record(r, style) for r in reports]}
    if draft.edits and not failures:
        return ending("unscreened", "It was not screened.", patch_of(style, *(r.edit for r in reports)))
    if not (edits := [report.edit for report in reports if report.status == APPLIED]):
        return ending("empty", "No edit could be applied." if reports else "It proposes no edit.")

    # Fixing a task by stating its answer says nothing about other tasks.
    given_away = memorised(edits, lab.train.values()) if style in MINIBATCH_STYLES else set()
    before = {case.task_id: case.score for case in failures if case.task_id not in given_away}
    if not before:
        return ending("screened out", "It states the answers of its train tasks.")
    rollouts = await lab.rollouts(edited, before)
    gains = {r.task_id: r.score - before[r.task_id] for r in rollouts if r.score is not None}
    if not gains:
        return ending("unscreened", "Its screen could not be scored.", patch_of(style, *edits))
    gain, fixed = math.fsum(gains.values()) / len(failures), [task for task in gains if gains[task] > 0]
    record |= {"tried": len(gains), "gain": gain}
    reason = f"It improved {len(fixed)} of {len(gains)} failed train tasks."
    if gain <= 0:
        return ending("screened out", reason)
    return ending("passed", reason, {**patch_of(style, *edits), "gain": gain, "fixed": fixed})
