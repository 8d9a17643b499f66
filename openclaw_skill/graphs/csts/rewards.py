"""Rewards for a subtask that has no check of its own, and the check of a whole path."""

from dataclasses import dataclass, replace

from langchain_core.messages import AIMessage

from openclaw_skill.agents import Agent, Episode
from openclaw_skill.graphs.running import prompt
from openclaw_skill.models import ModelLike, Usage
from openclaw_skill.models.structured import visible_text
from openclaw_skill.skills import SkillSet
from openclaw_skill.tasks import Attempt, Rubric, Score, Task
from openclaw_skill.tasks.score import verify
from openclaw_skill.tools import WORKSPACE_TOOLS, sandbox_tools


@dataclass(frozen=True)
class Finished:
    """A fixed model does the `remaining` steps, if any. Then the task's real verifier gives the score."""

    task: Task
    remaining: tuple[str, ...] = ()
    finisher: Agent | None = None

    @property
    def needs_sandbox(self) -> bool:
        return self.task.needs_sandbox

    async def __call__(self, attempt: Attempt) -> Score:
        messages = list(attempt.messages)
        if self.remaining:
            assert self.finisher and attempt.models and attempt.sandboxes
            steps = "\n".join(f"- {step}" for step in self.remaining)
            rest = replace(self.task, prompt=prompt(__package__, "finish", steps=steps), pictures=())
            names = WORKSPACE_TOOLS if rest.tools is None else rest.tools
            tools = sandbox_tools(attempt.workspace, names, network=attempt.sandboxes.network)
            episode = Episode(rest, SkillSet(), attempt.sandbox, tools, attempt.models, Usage(), 0, messages)
            await self.finisher.run(episode)
            messages = [*messages, *episode.messages]
        answers = [visible_text(message) for message in messages if isinstance(message, AIMessage)]
        return await verify(replace(attempt, task=self.task, answer="".join(answers[-1:]), messages=messages))


@dataclass(frozen=True)
class Judged:
    """The run's judge grades the step, or `model` if the run has none."""

    criteria: tuple[str, ...]
    model: ModelLike

    async def __call__(self, attempt: Attempt) -> Score:
        assert attempt.models
        judge = attempt.judge or attempt.models.get(self.model, "judge")
        return await Rubric(self.criteria)(replace(attempt, judge=judge))


class Bystander(Agent):
    """Does nothing, so that its rollout scores the state it starts from."""

    name = "path check"

    @property
    def identity(self) -> object:
        return self.name

    async def run(self, episode: Episode) -> None:
        pass
