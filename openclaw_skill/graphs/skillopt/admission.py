"""SkillOpt's gate, for sets of skills and several agents, on the selection split."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from pydantic import BaseModel

from openclaw_skill.agents import Agent
from openclaw_skill.graphs.method import Job
from openclaw_skill.graphs.skillopt.gate import run_gate
from openclaw_skill.skills import Skill
from openclaw_skill.tasks import Task


class Admission(BaseModel):
    """The record of one set of skills at the gate."""

    family: str | None
    stage: str
    form: str
    skills: list[str]
    passed: bool
    before: float | None
    after: float | None
    compared: int
    unscored: bool


@dataclass(frozen=True)
class Gate:
    """Each task gets the skills that a deployed agent would choose for it."""

    job: Job[Any]
    tasks: Sequence[Task]
    family: str | None  # None: all of them

    async def scores(self, skills: Sequence[Skill]) -> list[float | None]:
        return [
            rollout.score for rollout in await self.job.rollouts(self.job.requests(self.tasks, skills, "val"))
        ]

    async def first_imperfect(self, skills: Sequence[Skill]) -> Agent | None:
        for agent in self.job.agents:
            scores = await replace(self, job=replace(self.job, agents=[agent])).scores(skills)
            if any(score is not None and score < 1 for score in scores):
                return agent
        return None

    async def prefers(
        self, new: Sequence[Skill], old: Sequence[Skill], stage: str, form: str, *, ties: bool = False
    ) -> bool:
        """Whether `new` is strictly better than `old`. With `ties`, whether it is no worse."""
        return (await self.decide(new, old, stage, form, ties=ties)).passed

    async def decide(
        self, new: Sequence[Skill], old: Sequence[Skill], stage: str, form: str, *, ties: bool = False
    ) -> Admission:
        job, requests = self.job, self.job.requests(self.tasks, new, "val")

        async def score_wave(wave: Sequence[int]) -> list[float | None]:
            return [rollout.score for rollout in await job.rollouts(requests[index] for index in wave)]

        decision = await run_gate(dict(enumerate(await self.scores(old))), score_wave, ties=ties)
        record = Admission(
            family=self.family, stage=stage, form=form, skills=job.keep(new), **asdict(decision)
        )
        job.record(f"{stage}/{self.family}/{form}/{'+'.join(record.skills)}", record)
        if decision.passed and not ties:
            job.run.say(
                f"{self.family or 'Selection split'}, {form}: {decision.before:.0%} -> {decision.after:.0%}"
            )
        return record
