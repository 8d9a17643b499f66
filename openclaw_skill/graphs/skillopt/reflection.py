"""The backward pass of one round. Each minibatch is reflected on, then screened, as soon as it is full."""

import asyncio
import math
import random
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from copy import deepcopy
from itertools import cycle, islice

from openclaw_skill.graphs.skillopt.cases import Case, chunks, deal
from openclaw_skill.graphs.skillopt.context import (
    SkillOptJob,
    epoch_of,
    optimizer_of,
    steps_per_epoch,
    together,
    train_split,
)
from openclaw_skill.graphs.skillopt.proposers import Briefing, Proposer
from openclaw_skill.graphs.skillopt.screen import Screened, propose
from openclaw_skill.graphs.skillopt.spending import ScreenAllowance
from openclaw_skill.graphs.skillopt.state import Proposal, SkillOptState
from openclaw_skill.graphs.skillopt.views import section, show_history, show_memo
from openclaw_skill.skills import Skill

_FEWEST_PROPOSALS = 4  # however few minibatches there are


def share_out(
    slots: int, styles: Sequence[Proposer], wins: Mapping[str, float], tries: Mapping[str, int], small: bool
) -> list[Proposer]:
    """Give each slot to the style with the highest win rate for the slots that it already has."""
    given: list[Proposer] = []

    def claim(style: Proposer) -> tuple[bool, float]:
        rate = (wins.get(style.name, 0) + 1) / (tries.get(style.name, 0) + 2)
        untried = not tries.get(style.name) and style not in given
        return untried, style.weight * rate**2 / (given.count(style) + 1)

    for _ in range(slots):
        if open_styles := [s for s in styles if given.count(s) < s.most(styles, wins.get(s.name, 0), small)]:
            given.append(max(open_styles, key=claim))
    return given


class Reflector:
    def __init__(self, job: SkillOptJob, state: SkillOptState, skill: Skill) -> None:
        self.job, self.skill, self.step, self.round = job, skill, state["step"], state["round"]["number"]
        settings, tally = job.method.settings, state["tally"]
        rejected = show_history(job, state["buffer"]) if settings.rejected_buffer else ""
        self.notes = show_memo(state["memo"])
        self.notes += section("These edits were tried and did not help. Do not repeat them:", rejected)
        styles = [style for style in job.method.styles if self.round == 1 or style.reads == "failures"]
        if settings.proposals:  # then there is one entry for each proposal; otherwise each minibatch gets all
            small = optimizer_of(job).endpoint.embedded
            styles = share_out(settings.proposals, styles, tally["wins"], tally["tries"], small)
        self._aimed = [style for style in styles if style.reads == "failures"]
        self._general = [style for style in styles if style.reads != "failures"]
        self._screens = ScreenAllowance(job, len(self._general))
        most = math.ceil(settings.batch_size / 3)  # traces cannot be screened, so train tasks lead
        traces = deal(job.method.evidence, steps_per_epoch(job), self.step, job.seed)[:most]
        self._traces = [Case(trace.messages, trace.score, trace.feedback) for trace in traces]
        self._cases: list[Case] = []
        self._started: list[asyncio.Task[Screened]] = []
        self._counts: Counter[str] = Counter()

    async def proposals(self, batch: AsyncIterator[Case]) -> list[Screened]:
        limited, minibatches = self.job.method.settings.proposals, list[Sequence[Case]]()
        try:
            async for minibatch in self._minibatches(batch):
                for style in self._aimed[len(minibatches) :][:1] if limited else self._aimed:
                    self._start(style, minibatch, minibatch)
                minibatches.append(minibatch)
            if limited:  # slots that are left over sample the same minibatches again
                used = len(minibatches)
                repeats = islice(cycle(minibatches), max(used, _FEWEST_PROPOSALS - used))
                for style, minibatch in zip(self._aimed[used:], repeats, strict=False):
                    self._start(style, minibatch, minibatch)
            self._start_general()
            return await together(self._started)
        finally:
            for task in self._started:
                task.cancel()

    async def _minibatches(self, batch: AsyncIterator[Case]) -> AsyncIterator[Sequence[Case]]:
        size, failures = self.job.method.settings.minibatch_size, []
        for minibatch in chunks([trace for trace in self._traces if trace.failed], size):
            yield minibatch
        async for case in batch:
            self._cases.append(case)
            if case.failed:
                failures.append(case)
            if len(failures) == size:
                yield failures
                failures = []
        if failures:
            yield failures

    def _start_general(self) -> None:
        settings = self.job.method.settings
        failures = [case for case in self._cases if case.failed]
        successes = [case for case in (*self._cases, *self._traces) if not case.failed]
        random.Random(f"{self.job.seed}/{self.step}").shuffle(failures)
        # Half of the failures at most, so that the rest can be learned from.
        size = int(max(1, min(self._screens.release(), len(failures) // 2)))
        claimed = failures[:size] if settings.screen else []
        if settings.screen and not claimed:
            return
        minibatches = chunks(successes, settings.minibatch_size)[: 1 if settings.proposals else None]
        hidden = {case.task_id for case in claimed}
        rest = [case for case in self._cases if case.task_id not in hidden]
        for style in self._general:
            for cases in minibatches if style.reads == "successes" else [rest]:
                self._start(style, cases, claimed)

    def _start(self, style: Proposer, cases: Sequence[Case], claimed: Sequence[Case]) -> None:
        job, step, settings = self.job, self.step, self.job.method.settings
        screen = [case for case in claimed if case.task_id and settings.screen]
        if not self._screens.take(len(screen)):
            return
        briefing = Briefing(
            skill=self.skill,
            cases=cases,
            train=job.cached(train_split).tasks,
            screen={case.task_id for case in screen},
            optimizer=optimizer_of(job),
            notes=self.notes,
            scrub=deepcopy(job.cached(train_split).scrub),  # what a proposer has it read is lost in a resume
            edit_budget=settings.edit_budget,
            max_tokens=settings.reflection_tokens,
            seed=job.seed,
            step=step,
            number=self._counts[style.name],
            sample=job.seed * 1_000_000 + step * 1000 + len(self._started),
        )
        self._counts[style.name] += 1
        record = Proposal(
            name=self.skill.name, epoch=epoch_of(job, step), step=step, round=self.round, style=style.name
        )
        self._started.append(asyncio.create_task(propose(job, style, briefing, screen, record)))
