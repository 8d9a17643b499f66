"""The screen: before a proposal may cost a validation, it must fix a train failure that it aims at."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from openclaw_skill.errors import ContextOverflow, InputError, ModelError
from openclaw_skill.graphs.skillopt.anchors import with_anchors_mended
from openclaw_skill.graphs.skillopt.cases import Case, memorised
from openclaw_skill.graphs.skillopt.context import SkillOptJob, edited, on_train, train_split
from openclaw_skill.graphs.skillopt.proposers import Briefing, Draft, Proposer
from openclaw_skill.graphs.skillopt.state import Outcome, Patch, Proposal, edit_record, patch_of
from openclaw_skill.rollouts import Rollout
from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import APPLIED, Edit, EditReport

_SMALLER_VIEWS = (2, 6)  # what the view is divided by, for an optimizer whose window was not known
_FEWEST_STUCK = 3


@dataclass
class Screening:
    """A proposal, and what is known of it so far."""

    style: Proposer
    record: Proposal
    edits: Sequence[Edit] = ()  # none if it goes no further
    seen: Sequence[str] = ()  # the failed tasks that it was written from
    gains: dict[str, float] = field(default_factory=dict)  # by failed task
    reach: float = 1  # how many of the batch's failures each of those stands for
    harm: float = 0  # the solved tasks that it is taken to break
    rollouts: Sequence[Rollout] = ()

    def end(self, outcome: Outcome, reason: str) -> None:
        self.record.outcome, self.record.reason = outcome, reason
        if outcome not in ("passed", "unscreened"):
            self.edits = ()

    def judge(self, remark: str = "") -> None:
        gain = sum(self.gains.values())
        self.record.tried, self.record.gain = len(self.gains), gain / len(self.gains)
        reason = f"It improved {len(self.fixed)} of {len(self.gains)} failed train tasks. {remark}"
        self.end("passed" if self.worth > 0 else "screened out", reason.strip())

    @property
    def fixed(self) -> list[str]:
        return [task for task, gain in self.gains.items() if gain > 0]

    @property
    def worth(self) -> float:
        return round(self.reach * sum(self.gains.values()) - self.harm, 9)

    @property
    def patch(self) -> Patch:
        patch = patch_of(self.style.name, *self.edits)
        patch |= {"reads": self.style.reads, "analysis": self.record.analysis, "seen": list(self.seen)}
        return patch | {"gain": self.worth, "fixed": self.fixed} if self.gains else patch


async def screen(job: SkillOptJob, one: Screening, briefing: Briefing, failures: Sequence[Case]) -> Screening:
    """Write a draft, and run it on `failures`. With none to run, it goes on unscreened."""
    try:
        skill, reports = await _write(job, one, briefing)
    except ModelError as error:
        one.end("unreadable", str(error))
        return one
    # Fixing a task by stating its answer says nothing about other tasks.
    given_away = memorised(one.edits, job.tasks.train) if one.style.reads == "failures" else set()
    before = {case.task_id: case.score for case in failures if case.task_id not in given_away}
    if reports and not failures:
        one.edits = [report.edit for report in reports]
        one.end("unscreened", "It was not screened.")
    elif not one.edits:
        one.end("empty", "No edit could be applied." if reports else "It proposes no edit.")
    elif not before:
        one.end("screened out", "It states the answers of its train tasks.")
    else:
        one.rollouts = await job.rollouts(on_train(job, skill, before))
        one.gains = {r.task_id: r.score - before[r.task_id] for r in one.rollouts if r.score is not None}
        if not one.gains:
            one.end("unscreened", "Its screen could not be scored.")
            return one
        if not any(one.gains.values()) and _gets_past_errors(job, failures, one.rollouts):
            one.gains = {}
            one.end("unscreened", "It solved none of the failures, but got the agent past their tool errors.")
            return one
        one.judge()
        if one.edits and one.style.refits:
            await _write(job, one, replace(briefing, cases=[*briefing.cases, *failures], screen=set()))
    return one


def _gets_past_errors(job: SkillOptJob, failures: Sequence[Case], rollouts: Sequence[Rollout]) -> bool:
    """Where few tasks can be solved, a small screen misses a real gain. This is a sign of one."""
    stuck = {case.task_id for case in failures if case.is_stuck}
    tried = [r for r in rollouts if r.task_id in stuck and r.score is not None]
    if len(tried) < max(_FEWEST_STUCK, len(rollouts) / 2):
        return False
    cases = [Case(job.run.store.messages(rollout.key), 0) for rollout in tried]
    return 2 * sum(bool(case.calls) and not case.is_stuck for case in cases) >= len(tried)


async def _write(job: SkillOptJob, one: Screening, briefing: Briefing) -> tuple[Skill, list[EditReport]]:
    draft = await _draft(one.style, briefing)
    if not isinstance(draft, Draft):
        raise InputError(f"proposer {one.style.name} must return a Draft, not {type(draft).__name__}")
    edits, scrub = draft.edits, briefing.scrub
    if one.style.errands:  # only this scrubber has read what they found
        edits = [replace(edit, text=scrub(edit.text), path=scrub(edit.path)) for edit in edits]
    if job.method.settings.mend_anchors:
        edits = await with_anchors_mended(job, briefing.skill, edits)
    skill, reports = edited(job, briefing.skill, edits)
    one.edits = [report.edit for report in reports if report.status == APPLIED]
    one.seen = [case.task_id for case in briefing.cases if case.failed]
    one.record.analysis = job.cached(train_split).scrub(scrub(draft.analysis))
    one.record.edits = [edit_record(report, one.style.name) for report in reports]
    return skill, reports


async def _draft(style: Proposer, briefing: Briefing) -> Draft:
    smaller = briefing
    for part in _SMALLER_VIEWS:
        try:
            return await style.propose(smaller)
        except ContextOverflow:
            smaller = replace(briefing, max_tokens=briefing.max_tokens // part)
    return await style.propose(smaller)
