"""The backward pass of one step. Each minibatch is reflected on, then screened, as soon as it is full."""

import asyncio
import math
import random
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice

from openclaw_skill.graphs.skillopt.cases import Case, Evidence, chunks, deal
from openclaw_skill.graphs.skillopt.examples import answer_form, worked_examples
from openclaw_skill.graphs.skillopt.lab import Lab, together
from openclaw_skill.graphs.skillopt.screen import Proposal, propose
from openclaw_skill.graphs.skillopt.styles import GENERAL_SCREEN, MINIBATCH_STYLES, Draft, analyse, write_rule
from openclaw_skill.skills import Skill

_FEWEST_PROPOSALS = 4  # however few minibatches there are


@dataclass
class Reflector:
    """`styles` has one entry for each proposal to make. With `proposals=None`, each minibatch gets all."""

    lab: Lab
    skill: Skill
    step: int
    notes: str
    styles: Sequence[str]
    _screens_left: float = 0
    _cases: list[Case] = field(default_factory=list)
    _started: list[asyncio.Task[Proposal]] = field(default_factory=list)
    _counts: Counter[str] = field(default_factory=Counter)

    async def proposals(self, batch: AsyncIterator[Case]) -> list[Proposal]:
        styles, limited = self.styles, self.lab.settings.proposals
        queue = [style for style in styles if style in MINIBATCH_STYLES]
        general = [style for style in styles if style not in MINIBATCH_STYLES]
        # Set aside first, since they start last.
        reserved = int(min(len(general) * GENERAL_SCREEN, self.lab.spare_rollouts / 2))
        self._screens_left = self.lab.spare_rollouts - reserved
        minibatches: list[Sequence[Evidence]] = []
        try:
            async for minibatch in self._minibatches(batch):
                next_slot = queue[len(minibatches) : len(minibatches) + 1]
                for style in next_slot if limited else queue:
                    self._start(style, minibatch, minibatch)
                minibatches.append(minibatch)
            if limited:  # slots that are left over sample the same minibatches again
                repeats = islice(
                    cycle(minibatches), max(len(minibatches), _FEWEST_PROPOSALS - len(minibatches))
                )
                for style, minibatch in zip(queue[len(minibatches) :], repeats, strict=False):
                    self._start(style, minibatch, minibatch)
            self._screens_left += reserved
            self._start_general(general)
            return await together(self._started)
        finally:
            for task in self._started:
                task.cancel()

    def _evidence(self) -> list[Evidence]:
        lab = self.lab
        most = math.ceil(lab.settings.batch_size / 3)  # it cannot be screened, so train tasks lead
        return deal(lab.evidence, lab.steps_per_epoch, self.step, lab.seed)[:most]

    async def _minibatches(self, batch: AsyncIterator[Case]) -> AsyncIterator[Sequence[Evidence]]:
        size, failures = self.lab.settings.minibatch_size, []
        for minibatch in chunks([case for case in self._evidence() if case.failed], size):
            yield minibatch
        async for case in batch:
            self._cases.append(case)
            failures += [case] * case.failed
            if len(failures) == size:
                yield failures
                failures = []
        if failures:
            yield failures

    def _start_general(self, styles: Sequence[str]) -> None:
        settings = self.lab.settings
        failures = [case for case in self._cases if case.failed]
        successes = [case for case in (*self._cases, *self._evidence()) if not case.failed]
        random.Random(f"{self.lab.seed}/{self.step}").shuffle(failures)
        size = min(GENERAL_SCREEN, self._screens_left / max(1, len(styles)))
        # Half of the failures at most, so that the rest can serve as examples.
        claimed = failures[: int(max(1, min(size, len(failures) // 2)))]
        if settings.screen and not claimed:
            return
        for style in styles:
            if style != "successes":
                self._start(style, [], claimed)
                continue
            for minibatch in chunks(successes, settings.minibatch_size)[: 1 if settings.proposals else None]:
                self._start(style, minibatch, claimed)

    def _start(self, style: str, shown: Sequence[Evidence], claimed: Sequence[Evidence]) -> None:
        """The budget is settled here, in order of issue, so that it never depends on who finishes first."""
        screen = [case for case in claimed if isinstance(case, Case) and self.lab.settings.screen]
        if len(screen) <= self._screens_left or not screen:
            self._screens_left -= len(screen)
            draft = partial(self._draft, style, shown, screen, self._counts[style], len(self._started))
            self._counts[style] += 1
            self._started.append(asyncio.create_task(propose(self.lab, self.skill, style, draft, screen)))

    async def _draft(
        self, style: str, shown: Sequence[Evidence], screen: Sequence[Case], number: int, index: int
    ) -> Draft:
        lab, sample = self.lab, self.lab.seed * 1_000_000 + self.step * 1000 + index
        if style == "rule":
            return await write_rule(lab, shown, number, sample)
        if style == "form":
            return Draft(answer_form(lab.train.values()))
        if style == "examples":
            failed = [case.task_id for case in self._cases if case.failed]
            order = [*failed, *deal(list(lab.train), 1, self.step, lab.seed)]
            held_out = {case.task_id for case in screen}
            tasks = [lab.train[task_id] for task_id in dict.fromkeys(order) if task_id not in held_out]
            solved = [case for case in self._cases if not case.failed]
            return Draft(worked_examples(tasks, solved, self.skill.body, lab.scrub))
        return await analyse(lab, style, self.skill, shown, self.notes, sample)
