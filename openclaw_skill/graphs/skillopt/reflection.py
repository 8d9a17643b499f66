"""The backward pass of one round. Each minibatch is reflected on, then screened, as soon as it is full."""

import asyncio
import math
import random
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from copy import deepcopy
from itertools import chain

from openclaw_skill.graphs.skillopt.cases import Case, chunks, deal
from openclaw_skill.graphs.skillopt.context import (
    SkillOptJob,
    epoch_of,
    optimizer_of,
    steps_per_epoch,
    together,
    train_split,
    view_tokens,
)
from openclaw_skill.graphs.skillopt.errands import Errands
from openclaw_skill.graphs.skillopt.proposers import Briefing, Proposer
from openclaw_skill.graphs.skillopt.proposers.analysts import Analyst
from openclaw_skill.graphs.skillopt.screen import Screening, screen
from openclaw_skill.graphs.skillopt.spending import AIMED_SCREEN, ScreenAllowance
from openclaw_skill.graphs.skillopt.state import Proposal, SkillOptState
from openclaw_skill.graphs.skillopt.views import (
    MOST_UNSKIMMED,
    needed_tokens,
    section,
    show_history,
    show_memo,
    show_skill,
)
from openclaw_skill.skills import Skill

_FEWEST_CALLS = 3  # that a style may make, however few minibatches there are
_FEWEST_CASES = 2  # in a minibatch, however long they are
_MOST_SUCCESSES = 16
_REGROUPINGS = 16


def share_out(
    slots: int, styles: Sequence[Proposer], wins: Mapping[str, float], tries: Mapping[str, int]
) -> list[Proposer]:
    """Give each slot to the style with the highest win rate for the slots that it already has."""
    given: list[Proposer] = []

    def claim(style: Proposer) -> tuple[bool, float]:
        rate = (wins.get(style.name, 0) + 1) / (tries.get(style.name, 0) + 2)
        untried = not tries.get(style.name) and style not in given
        return untried, style.weight * rate**2 / (given.count(style) + 1)

    most = {s.name: s.most(styles, wins.get(s.name, 0), tries.get(s.name, 0)) for s in styles}
    for _ in range(slots):
        if open_styles := [style for style in styles if given.count(style) < most[style.name]]:
            given.append(max(open_styles, key=claim))
    return given


class Reflector:
    def __init__(self, job: SkillOptJob, state: SkillOptState, skill: Skill) -> None:
        self.job, self.skill, self.step, self.round = job, skill, state["step"], state["round"]["number"]
        settings, self._tally = job.method.settings, state["tally"]
        rejected = show_history(job, state["buffer"]) if settings.rejected_buffer else ""
        self.notes = show_memo(state["memo"])
        self.notes += section("These edits were tried and did not help. Do not repeat them:", rejected)
        self._view = view_tokens(job, show_skill(skill) + self.notes)
        self._dice = random.Random(f"{job.seed}/{self.step}/{self.round}")
        self._styles = [style for style in job.method.styles if self.round == 1 or style.reads == "failures"]
        self._screens = ScreenAllowance(job, len(_general(self._plan(self._styles))))
        most = math.ceil(settings.batch_size / 3)  # traces cannot be screened, so train tasks lead
        traces = deal(job.method.evidence, steps_per_epoch(job), self.step, job.seed)[:most]
        self._traces = [Case(t.messages, t.score, t.feedback, skill=skill.name) for t in traces]
        self._cases: list[Case] = []
        self._started: list[asyncio.Task[Screening]] = []
        self._counts: Counter[str] = Counter()
        self._asked: set[tuple[str, frozenset[int]]] = set()  # so that no prompt is sent twice

    async def proposals(self, batch: AsyncIterator[Case]) -> list[Screening]:
        minibatches, plan = list[Sequence[Case]](), self._plan(self._styles)
        try:
            async for minibatch in self._minibatches(batch):
                minibatches.append(minibatch)
                self._aim(plan, minibatch)
            # Now that the batch is in, the slots of styles that have no work go to the others.
            plan = self._plan([style for style in self._styles if self._has_work_in_batch(style)])
            if slots := self.job.method.settings.proposals:
                self._fill(plan, minibatches, slots - len(_general(plan)))
            self._start_general(_general(plan))
            return await together(self._started)
        finally:
            for task in self._started:
                task.cancel()

    def _plan(self, styles: Sequence[Proposer]) -> Sequence[Proposer]:
        """One entry for each proposal. With no limit on those, each minibatch gets every style."""
        slots = self.job.method.settings.proposals
        return share_out(slots, styles, self._tally["wins"], self._tally["tries"]) if slots else styles

    def _has_work(self, style: Proposer, cases: Sequence[Case]) -> bool:
        return style.has_work(cases, self.job.cached(train_split).tasks)

    def _has_work_in_batch(self, style: Proposer) -> bool:
        if style.reads == "batch":
            return self._has_work(style, self._cases)
        cases = [case for case in (*self._cases, *self._traces) if case.failed == (style.reads == "failures")]
        return bool(cases) and self._has_work(style, cases)

    def _aim(
        self, plan: Sequence[Proposer], minibatch: Sequence[Case], minibatches: float = math.inf
    ) -> None:
        """Give these failures to the first style in the plan that has a slot left and work in them."""
        limited, used = self.job.method.settings.proposals, self._counts.copy()
        for style in plan:
            used[style.name] -= 1
            # An analyst's second reading of the same failures adds more noise than it finds.
            most_calls = minibatches if isinstance(style, Analyst) else max(minibatches, _FEWEST_CALLS)
            is_spent = used[style.name] >= 0 or (style.needs_model and self._counts[style.name] >= most_calls)
            question = style.name, frozenset(map(id, minibatch))
            if style.reads != "failures" or (limited and is_spent) or question in self._asked:
                continue
            if self._has_work(style, minibatch):
                self._asked.add(question)
                trial = self._dice.sample(minibatch, min(len(minibatch), AIMED_SCREEN))
                self._start(style, minibatch, trial, reach=len(minibatch) / len(trial))
                if limited:
                    return

    def _fill(self, plan: Sequence[Proposer], minibatches: Sequence[Sequence[Case]], slots: int) -> None:
        """Slots that are left go to failures that nobody has read, then to new groupings of them all."""
        read = {cases for _, cases in self._asked}
        unread = [minibatch for minibatch in minibatches if frozenset(map(id, minibatch)) not in read]
        failures = [case for minibatch in minibatches for case in minibatch]
        size = min(max(map(len, minibatches), default=0), math.ceil(len(failures) * 2 / 3))
        regrouped = [self._dice.sample(failures, size) for _ in range(_REGROUPINGS) if failures]
        for minibatch in chain(unread, regrouped, minibatches, chunks(failures[:slots], 1)):
            if len(self._started) < slots:
                self._aim(plan, minibatch, len(minibatches))

    async def _minibatches(self, batch: AsyncIterator[Case]) -> AsyncIterator[Sequence[Case]]:
        """One ends before more than tool output would be cut. The paper's keep their size regardless."""
        settings, failures, tokens = self.job.method.settings, list[Case](), 0
        for minibatch in chunks([trace for trace in self._traces if trace.failed], settings.minibatch_size):
            yield minibatch
        async for case in batch:
            self._cases.append(case)
            if not case.failed:
                continue
            tokens += needed_tokens(case, closely=len(failures) < MOST_UNSKIMMED)
            if settings.proposals and len(failures) >= _FEWEST_CASES and tokens > self._view:
                yield failures
                failures, tokens = [], needed_tokens(case)
            failures.append(case)
            if len(failures) == settings.minibatch_size:
                yield failures
                failures, tokens = [], 0
        if failures:
            yield failures

    def _start_general(self, styles: Sequence[Proposer]) -> None:
        settings = self.job.method.settings
        failures = [case for case in self._cases if case.failed]
        successes = [case for case in (*self._cases, *self._traces) if not case.failed]
        random.Random(f"{self.job.seed}/{self.step}").shuffle(failures)
        # Half of the failures at most, so that the rest can be learned from.
        size = int(max(1, min(self._screens.release(len(styles)), len(failures) // 2)))
        claimed = failures[:size] if settings.screen else []
        if settings.screen and not claimed:
            return
        minibatches = chunks(successes, settings.minibatch_size)
        if settings.proposals:
            minibatches = [first[:_MOST_SUCCESSES] for first in minibatches[:1]]
        hidden = {case.task_id for case in claimed}
        rest = [case for case in self._cases if case.task_id not in hidden]
        for style in styles:
            for cases in minibatches if style.reads == "successes" else [rest]:
                if self._has_work(style, cases):
                    self._start(style, cases, claimed, reach=len(failures) / size)

    def _start(
        self, style: Proposer, cases: Sequence[Case], claimed: Sequence[Case], reach: float = 1
    ) -> None:
        job, step, settings = self.job, self.step, self.job.method.settings
        trial = [case for case in claimed if case.task_id and settings.screen]
        if not self._screens.take(len(trial) + style.errands):
            return
        scrub = deepcopy(job.cached(train_split).scrub)  # what a proposer has it read is lost in a resume
        briefing = Briefing(
            skill=self.skill,
            cases=cases,
            train=job.cached(train_split).tasks,
            screen={case.task_id for case in trial},
            optimizer=optimizer_of(job),
            notes=self.notes,
            scrub=scrub,
            edit_budget=settings.edit_budget,
            max_tokens=self._view,
            seed=job.seed,
            step=step,
            number=self._counts[style.name],
            sample=job.seed * 1_000_000 + step * 1000 + (self.round - 1) * 100 + len(self._started),
            send=Errands(job, self.skill, style, scrub),
        )
        self._counts[style.name] += 1
        record = Proposal(
            name=self.skill.name, epoch=epoch_of(job, step), step=step, round=self.round, style=style.name
        )
        screening = Screening(style, record, reach=reach)
        self._started.append(asyncio.create_task(screen(job, screening, briefing, trial)))


def _general(plan: Sequence[Proposer]) -> list[Proposer]:
    return [style for style in plan if style.reads != "failures"]
