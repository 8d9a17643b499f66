"""Who takes part in a search, and what they work on."""

import copy
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from langchain_core.language_models import BaseChatModel

from openclaw_skill.agents import Agent, resolve_agent
from openclaw_skill.errors import InputError, Unscorable
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.graphs.csts.decomposition import can_be_split, step_names, step_task
from openclaw_skill.graphs.csts.settings import SearchSettings
from openclaw_skill.graphs.publishing import new_skill
from openclaw_skill.models import Model, ModelLike
from openclaw_skill.rollouts import Request, Rollout, Run
from openclaw_skill.skills import Skill, SkillIndex
from openclaw_skill.skills.tree import Link, Step
from openclaw_skill.tasks import Task

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Place:
    """A task, part-way through: its steps, and the path taken so far."""

    task: Task
    steps: Sequence[Step]
    path: Sequence[Link]

    @property
    def depth(self) -> int:
        return len(self.path)

    @property
    def step(self) -> Step:
        return self.steps[self.depth]

    @property
    def after(self) -> str | None:
        return self.path[-1].rollout if self.path else None


@dataclass
class Collective:
    run: Run
    tasks: dict[str, Task]  # those to search, and those that may serve as siblings
    agents: dict[str, Agent]  # M_1 ... M_N
    synthesizer: ModelLike  # it also decomposes tasks and finishes unchecked steps
    judges: Sequence[ModelLike]
    settings: SearchSettings
    library: SkillIndex
    seed: int
    _subtasks: dict[tuple[object, ...], Task] = field(default_factory=dict)
    _blanks: dict[tuple[str, str], Skill] = field(default_factory=dict)
    _failed: set[tuple[str, str]] = field(default_factory=set)

    def subtask(self, task: Task, steps: Sequence[Step], depth: int) -> Task:
        key = task.id, depth, *((step.prompt, step.reward, *step.criteria) for step in steps)
        if key not in self._subtasks:
            self._subtasks[key] = step_task(task, steps, depth, self.synthesizer)
        return self._subtasks[key]

    async def roll_out(
        self, place: Place, agent: Agent, skill: str | None, role: str, *, repeat: int = 0, keep: bool = True
    ) -> Rollout:
        """One try at the place's subtask, in a fork of the state that its path left."""
        subtask = self.subtask(place.task, place.steps, place.depth)
        skills = [self.run.store.skill(skill)] if skill else []
        tags = {"split": "train", "role": role, "subtask": place.step.name or str(place.depth + 1)}
        return await self.run.rollout(Request(subtask, agent, skills, repeat, place.after, keep, tags))

    def report_failure(self, model: Model, error: Unscorable) -> None:
        """Once for each model and role. The search goes on without the reply, which must not pass unseen."""
        if (model.name, model.role) not in self._failed:
            self._failed.add((model.name, model.role))
            logger.warning("A %s failed, and the search goes on without its reply: %s", model.role, error)

    def siblings(self, place: Place) -> list[Task]:
        """Other tasks of the family that have the same steps up to this one."""
        task, depth = place.task, place.depth + 1
        alike = (
            other
            for other in self._families[family_of(task)]
            if other.id != task.id and step_names(other)[:depth] == step_names(task)[:depth]
            if len(place.steps) == 1 or can_be_split(other)
        )
        return list(islice(alike, self.settings.siblings))

    def blank_skill(self, task: Task, title: str) -> Skill:
        """A name and a description for the whole of a task, from what its family has in common."""
        family = family_of(task)
        if family is None:
            return new_skill(title, [task])
        if (family, title) not in self._blanks:
            self._blanks[family, title] = new_skill(title, self._families[family] or [task])
        return self._blanks[family, title]

    @cached_property
    def _families(self) -> dict[str | None, list[Task]]:
        # One order for the whole family, so that its trees share their siblings' baselines.
        families: dict[str | None, list[Task]] = defaultdict(list)
        for task in sorted(self.tasks.values(), key=lambda task: fingerprint(self.seed, task.id)):
            if family_of(task) is not None and not task.unrunnable:
                families[family_of(task)].append(task)
        return families


def family_of(task: Task) -> str | None:
    """Unlabelled questions count as one family. Unlabelled workspace tasks may have nothing in common."""
    return task.family or (None if task.needs_sandbox else "")


def resolve_roles(
    models: Any, agent: str | None, synthesizer: ModelLike | None, judges: Any, settings: SearchSettings
) -> tuple[list[Agent], ModelLike, list[ModelLike]]:
    """From the arguments of `search` and `learn` to the agents, the synthesizer and the judges."""
    models = as_list(models)
    if not models:
        raise InputError("give at least one model")
    if agent is not None and not isinstance(agent, str):
        raise InputError("`agent` names an outside CLI: put your own graphs and functions in `models`")
    if len(models) == 1 and not settings.self_samples:
        raise InputError("the paper's search needs at least two models: add one, or use the default preset")
    inner = (getattr(model, "model", None) if isinstance(model, Agent) else model for model in models)
    chats = [model for model in inner if isinstance(model, str | BaseChatModel)]
    if synthesizer is None and not chats:
        raise InputError("none of the agents is a chat model, so name a synthesizer")
    synthesizer = chats[-1] if synthesizer is None else synthesizer
    agents = [resolve_agent(model, agent) for model in models]
    return distinct(agents), synthesizer, (chats or [synthesizer]) if judges is None else as_list(judges)


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def distinct(agents: Sequence[Agent]) -> list[Agent]:
    """Refuses an agent that is given twice, and numbers different agents that share a name."""
    named: dict[str, Agent] = {}
    for number, agent in enumerate(agents, 1):
        if agent.name in named:
            if fingerprint(agent) == fingerprint(named[agent.name]):
                raise InputError(f"model {agent.name} is given twice")
            agent = copy.copy(agent)
            agent.name = f"{agent.name} #{number}"
        named[agent.name] = agent
    return list(named.values())
