"""The contract of whatever attempts a task."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Literal

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool

from openclaw_skill.agents.equipment import Equipment
from openclaw_skill.agents.prompt import render_skills, user_message
from openclaw_skill.errors import InputError
from openclaw_skill.models import ModelPool, Usage
from openclaw_skill.sandboxes.base import SKILLS_DIR, Sandbox, SandboxProvider
from openclaw_skill.sandboxes.snapshot import Snapshot
from openclaw_skill.skills import SkillSet
from openclaw_skill.tasks import Task

Stop = Literal["done", "turns", "time", "cut_off", "filtered", "overflow", "rejected", "crashed"]


class AgentStopped(RuntimeError):
    """The agent ended without an answer through no outage, so the task counts as failed."""


@dataclass
class Episode:
    """One try at a task. The agent fills in `messages` as it goes, and `stop` if it did not finish."""

    task: Task
    skills: SkillSet  # exactly the skills to use; their files are in the sandbox under SKILLS_DIR
    sandbox: Sandbox | None
    tools: Sequence[BaseTool]
    models: ModelPool
    usage: Usage  # calls through `models` count themselves; add any others here
    repeat: int = 0
    history: Sequence[BaseMessage] = ()  # the conversation that earlier rollouts left
    messages: list[BaseMessage] = field(default_factory=list)  # prompts, replies, results; no skill text
    stop: Stop = "done"
    offered: bool = False  # the agent is to choose among `skills` and its own, as it does when deployed
    used: SkillSet | None = None  # what it then chose, its own skills too
    equipment: Equipment = field(default_factory=Equipment)  # as far as it can be seen, for an optimizer
    conversed: bool = False  # the agent took its prompts from here, and not straight from the task

    @property
    def skill_text(self) -> str:
        return render_skills(self.skills, files_at=SKILLS_DIR if self.opens_files else None)

    @property
    def opens_files(self) -> bool:
        return self.sandbox is not None and bool(self.tools)

    async def requests(self) -> AsyncIterator[tuple[Sequence[BaseMessage], int]]:
        """Adds each prompt to `messages`, and yields its history and where its conversation starts.

        The task's own history comes first, and what its simulated user says comes last.
        """
        task, history, start = self.task, self.history, 0
        self.messages += task.history
        for number, turn in enumerate(task.turns):
            if turn.fresh:
                history, start = (), len(self.messages)
            text = turn.prompt if number else await self.opening()
            self.messages.append(user_message(text, () if number else task.pictures))
            yield history, start
            if self.stop != "done":
                return
        async for text in self.user_replies(start):
            self.messages.append(user_message(text))
            yield history, start

    def require_conversation(self, agent: str) -> None:
        if (self.task.history or self.task.user) and not self.conversed:
            raise InputError(
                f"task {self.task.id} is a conversation, and agent {agent} does not read episode.requests()"
            )

    async def opening(self) -> str:
        self.conversed = True
        user = self.task.user
        said = await user.speak((), self.models, self.repeat) if user and user.opens else None
        return said or self.task.prompt

    async def user_replies(self, start: int) -> AsyncIterator[str]:
        """The simulated user's next message, each time that the agent has answered."""
        if (user := self.task.user) is None:
            return
        for _ in range(1 if user.opens else 0, user.max_turns):
            if self.stop != "done":
                return
            if (text := await user.speak(self.messages[start:], self.models, self.repeat)) is None:
                return
            yield text


class Agent(ABC):
    name: str
    needs_sandbox: bool = False
    chooses_skills: bool = False  # so it is offered all skills, not handed those that fit the task

    @property
    @abstractmethod
    def identity(self) -> object:
        """Everything that can change the agent's behaviour. It is part of each rollout's key."""

    @abstractmethod
    async def run(self, episode: Episode) -> None:
        """Answer each of `episode.requests()`. An exception is a failure, unless it is an outage."""

    def own_skills(self) -> SkillSet:
        """The skills that the agent has now, apart from any that a rollout brings."""
        return SkillSet()

    def lone_skills(self) -> SkillSet:
        """Those of its own that every request gets only because their node has no other."""
        return SkillSet()

    def register(self, models: ModelPool) -> None:  # noqa: B027
        """Name the agent's models, so that they are checked before anything is spent."""

    async def check(self, sandboxes: SandboxProvider, image: str | None) -> None:  # noqa: B027
        """Raise if the agent cannot work. Runs before its first rollout in each of the tasks' images."""

    def open_sandbox(
        self, sandboxes: SandboxProvider, start: Snapshot | None, task: Task
    ) -> AbstractAsyncContextManager[Sandbox]:
        return sandboxes.open(start, image=task.image)
