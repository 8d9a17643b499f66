"""What every step works with: the run, the splits, the two models and the settings."""

import asyncio
import math
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from pydantic import BaseModel

from openclaw_skill.agents import Agent
from openclaw_skill.errors import ModelError
from openclaw_skill.graphs.publishing import read_task
from openclaw_skill.graphs.running import prompt
from openclaw_skill.graphs.skillopt.cases import Case, Evidence
from openclaw_skill.graphs.skillopt.replies import Text
from openclaw_skill.graphs.skillopt.settings import OptimizeSettings
from openclaw_skill.graphs.verdict import requests_for
from openclaw_skill.models import Model
from openclaw_skill.rollouts import Json, Request, Rollout, Run
from openclaw_skill.rollouts.budget import Share
from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import MAX_BODY_BYTES, Edit, EditReport, apply_edits
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.transcript import BYTES_PER_TOKEN
from openclaw_skill.tasks.verifiers import normalise

T = TypeVar("T")
Schema = TypeVar("Schema", bound=BaseModel)


@dataclass(frozen=True)
class Lab:
    run: Run
    train: Mapping[str, Task]
    val: Mapping[str, Task]
    agent: Agent
    optimizer: Model
    initial: Skill
    settings: OptimizeSettings
    companions: Sequence[Skill]
    share: Share
    prefix: str
    seed: int
    evidence: Sequence[Evidence]
    scrub: Scrubber

    @property
    def steps_per_epoch(self) -> int:
        return self.settings.steps_per_epoch(len(self.train))

    @property
    def steps(self) -> int:
        return self.settings.epochs * self.steps_per_epoch

    def epoch(self, step: int) -> int:
        return math.ceil(step / self.steps_per_epoch)

    @property
    def rollouts_left(self) -> float:
        return self.share.rollouts_left

    @property
    def spare_rollouts(self) -> float:
        """Those that are left after validating one candidate."""
        return self.rollouts_left - len(self.val) * self.settings.gate

    def skill(self, version: str) -> Skill:
        return self.run.store.skill(version)

    def edited(self, skill: Skill, edits: Iterable[Edit]) -> tuple[Skill, list[EditReport]]:
        """The one way by which text enters a skill, so the place where it is scrubbed."""
        tokens = self.settings.max_skill_tokens
        clean = [replace(edit, text=self.scrub(edit.text), path=self.scrub(edit.path)) for edit in edits]
        return apply_edits(skill, clean, round(tokens * BYTES_PER_TOKEN) if tokens else MAX_BODY_BYTES)

    def cost(self, skill: Skill, task_ids: Iterable[str], split: str = "train") -> int:
        return self.share.cost(map(self.run.key, self._requests(skill, task_ids, split)))

    def start(self, skill: Skill, task_ids: Iterable[str], split: str = "train") -> list[Request]:
        """Queue rollouts without waiting for them."""
        requests = self._requests(skill, task_ids, split)
        self.run.start(requests, self.share)
        return requests

    async def rollouts(self, skill: Skill, task_ids: Iterable[str], split: str = "train") -> list[Rollout]:
        return await self.run.rollouts(self.start(skill, task_ids, split), self.share)

    def _requests(self, skill: Skill, task_ids: Iterable[str], split: str) -> list[Request]:
        tasks = [(self.train if split == "train" else self.val)[task_id] for task_id in task_ids]
        skills = [*self.companions, *([skill] if skill.body or skill.files else [])]
        return requests_for(tasks, [self.agent], skills, split=split)

    def case(self, rollout: Rollout) -> Case:
        """What the optimizer is about to see, the scrubber reads first."""
        assert rollout.score is not None
        messages = self.run.store.messages(rollout.key)
        read_task(self.scrub, self.train[rollout.task_id])
        self.scrub.read_messages(messages)
        self.scrub.read(rollout.feedback)
        return Case(messages, rollout.score, rollout.feedback, rollout.task_id)

    async def ask(self, name: str, schema: type[Schema], /, **values: object) -> Schema | None:
        """The optimizer's reply to a prompt, or None if it gave none that could be read."""
        try:
            return await self.optimizer.structured(
                fill(name, **values), schema, sample=self.seed, described=True
            )
        except ModelError as error:
            self.run.say(f"The optimizer's {name} call failed: {error}")
            return None

    async def write(self, name: str, /, **values: object) -> str | None:
        """The optimizer's text for a prompt, or None if it gave none of its own."""
        reply = await self.ask(name, Text, **values)
        instructions = normalise(fill(name, **dict.fromkeys(values, "")))
        if reply and reply.text.strip() and all(normalise(s) in instructions for s in reply.text.split(".")):
            self.run.say(f"The optimizer's {name} reply only repeats its prompt, so it is not used")
            return None
        return self.scrub(reply.text) if reply else None

    def record(self, kind: str, name: str, data: Json) -> tuple[str, str]:
        self.run.record(kind, self.prefix + name, {"name": self.initial.name, **data})
        return kind, self.prefix + name

    def recorded(self, addresses: Iterable[Sequence[str]]) -> list[Json]:
        return [self.run.store.record(kind, record_id) or {} for kind, record_id in addresses]


def fill(name: str, /, **values: object) -> str:
    return prompt(__package__, name, **values)


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but an error leaves no call running."""
    futures = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*futures)
    finally:
        for future in futures:
            future.cancel()
