"""SkillOpt's gate, for sets of skills and several agents, on the selection split."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from openclaw_skill.agents import Agent
from openclaw_skill.graphs.skillopt.gate import run_gate
from openclaw_skill.graphs.verdict import requests_for
from openclaw_skill.rollouts import Run
from openclaw_skill.skills import Skill
from openclaw_skill.tasks import Task


@dataclass(frozen=True)
class Gate:
    """Each task gets the skills that a deployed agent would choose for it."""

    run: Run
    tasks: Sequence[Task]
    agents: Sequence[Agent]
    family: str | None  # None: all of them

    async def scores(self, skills: Sequence[Skill]) -> list[float | None]:
        requests = requests_for(self.tasks, self.agents, skills, split="val")
        return [rollout.score for rollout in await self.run.rollouts(requests)]

    async def prefers(
        self, new: Sequence[Skill], old: Sequence[Skill], stage: str, form: str, *, ties: bool = False
    ) -> bool:
        """Whether `new` is strictly better than `old`. With `ties`, whether it is no worse."""
        run, requests = self.run, requests_for(self.tasks, self.agents, new, split="val")

        async def score_wave(wave: Sequence[int]) -> list[float | None]:
            return [rollout.score for rollout in await run.rollouts(requests[index] for index in wave)]

        decision = await run_gate(dict(enumerate(await self.scores(old))), score_wave, ties=ties)
        versions = [run.store.add_skill(skill) for skill in new]
        record = {"family": self.family, "stage": stage, "form": form, "skills": versions, **asdict(decision)}
        run.record("admission", f"{stage}/{self.family}/{form}/{'+'.join(versions)}", record)
        if decision.passed and not ties:
            run.say(
                f"{self.family or 'Selection split'}, {form}: {decision.before:.0%} -> {decision.after:.0%}"
            )
        return decision.passed
