"""What may mend a blame: a new description, an edit, a removal or a new skill. The gate chooses."""

import asyncio
import re
import textwrap
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from openclaw_skill.errors import ModelError
from openclaw_skill.graphs.method import Job, StopReason
from openclaw_skill.graphs.publishing import scrubber_for
from openclaw_skill.graphs.skillopt.folder.blame import Blame, SkillUse
from openclaw_skill.graphs.skillopt.folder.deletion import Deletion
from openclaw_skill.graphs.skillopt.method import SkillOpt
from openclaw_skill.graphs.skillopt.start import starting_skill
from openclaw_skill.graphs.triggers import propose_description
from openclaw_skill.graphs.triggers.scoring import left_alone
from openclaw_skill.graphs.verdict import as_change, own_skills
from openclaw_skill.rollouts.budget import Share
from openclaw_skill.skills import Skill, SkillIndex
from openclaw_skill.skills.merging import with_free_name
from openclaw_skill.skills.scope import topic_words, without_names
from openclaw_skill.skills.skill import MAX_DESCRIPTION
from openclaw_skill.tasks import Task, TaskSet

Form = Literal["new description", "edit", "removal", "new skill"]
_DESCRIPTIONS = 4
_WORDING_CHARACTERS = 120


@dataclass(frozen=True)
class Workshop:
    job: Job[SkillOpt]
    budget: Share  # for SkillOpt
    others: Sequence[Skill]  # the folder without the blamed skill
    train: SkillUse
    val: SkillUse

    async def remedies(
        self, blame: Blame, skills: Sequence[Skill]
    ) -> AsyncIterator[tuple[Form, Skill | None]]:
        """Each is what would take the blamed skill's place. They come one at a time, the smallest first."""
        blamed = [task for task in self.train.tasks if task.id in blame.tasks]
        skill = next((skill for skill in skills if skill.name == blame.skill), None)
        if skill is None:
            if written := await self._trained(None):
                yield "new skill", with_free_name(written, {one.name for one in self._neighbours})
        elif blame.cause == "missed":
            if described := await self._described(skill, missed=blamed):
                yield "new description", described
        else:
            harmed = await self._better_without(blamed)
            helps_elsewhere = len(self.train.of(skill.name)) > len(blamed)
            if harmed and helps_elsewhere and (described := await self._described(skill, caught=harmed)):
                yield "new description", described
            if edited := await self._trained(skill):
                yield "edit", edited
            if harmed:
                yield "removal", None

    async def _better_without(self, tasks: Sequence[Task]) -> list[Task]:
        rollouts = await self.job.rollouts(self.job.requests(tasks, self._rest, "train"))
        return [task for task, one in zip(tasks, rollouts, strict=True) if self.train.is_beaten_by(one)]

    async def _described(
        self, skill: Skill, missed: Sequence[Task] = (), caught: Sequence[Task] = ()
    ) -> Skill | None:
        """Of a few new descriptions, the one that selects best on the train tasks, at no cost in rollouts."""
        if left_alone([skill]):
            return None
        job, requests = self.job, [[task.prompt for task in tasks] for tasks in (missed, caught)]
        wanted = {task.id for task in (*self.train.of(skill.name), *missed)} - {task.id for task in caught}

        async def write(sample: int) -> str | None:
            try:
                model = job.run.model(job.method.optimizer, "optimizer")
                return await propose_description(model, skill, *requests, sample=sample)
            except ModelError as error:
                job.run.say(f"The optimizer wrote no description: {error}")
                return None

        def errors(candidate: Skill) -> int:
            index = SkillIndex([*self.others, candidate])
            return len(
                wanted ^ {task.id for task in self.train.tasks if candidate in index.select(task.prompt)}
            )

        texts = await asyncio.gather(*(write(job.seed * _DESCRIPTIONS + n) for n in range(_DESCRIPTIONS)))
        texts = [*texts, *_with_shared_words(skill, missed)]
        candidates = [replace(skill, description=text) for text in texts if text]
        # An agent that chooses in its own way may miss a skill that our selector would give it.
        present = [] if candidates and job.agents[0].chooses_skills else [skill]
        best = min([*present, *candidates], key=errors)
        return None if best is skill else best

    async def _trained(self, skill: Skill | None) -> Skill | None:
        """SkillOpt on the tasks that get this skill, or for a new one on those that get none."""
        name, method = skill.name if skill else "", self.job.method
        tasks = TaskSet(self.train.of(name), self.val.of(name), name=self.job.tasks.name)
        if not self.val.failed(tasks.val):  # nothing could pass the gate
            return None
        start = best = skill or starting_skill(None, tasks, self._neighbours)
        method = replace(method, companions=[other for other in self._rest if other.name != name])
        part = replace(self.job, method=method, budget=self.budget, tasks=tasks)
        if skill:  # deleting comes first, since it leaves the smallest diff
            settings = method.settings.model_copy(update={"styles": (Deletion.name,), "patience": 1})
            deleting = replace(method, settings=settings, proposers=[Deletion()])
            outcome = (
                await replace(part, method=deleting, skills=[skill], prefix=f"{part.prefix}-")
                .graph()
                .ainvoke({})
            )
            [best] = part.kept([outcome["skill"]])
            if outcome["stop_reason"] == StopReason.SOLVED:
                return best
        [best] = part.kept([(await replace(part, skills=[best]).graph().ainvoke({}))["skill"]])
        return None if best.content == start.content else best

    @property
    def _rest(self) -> list[Skill]:
        return as_change(self.job.skills, self.others, self.job.agents)

    @property
    def _neighbours(self) -> list[Skill]:
        return [*self.job.skills, *self.others, *own_skills(self.job.agents)]


def _with_shared_words(skill: Skill, missed: Sequence[Task]) -> list[str]:
    """Descriptions that need no model. One hint stands alone too, as a vague description can drown it."""
    requests, scrub = [task.prompt for task in missed], scrubber_for(missed)
    if not (topic := topic_words(requests, scrub)):
        return []
    hints = [f"Use when a request is about: {', '.join(topic)}."]
    texts = [re.findall(r"[^\W\d]+", without_names(scrub(request, placeholder=" "))) for request in requests]
    shared = set(texts[0]).intersection(*texts)
    if not shared.isdisjoint(topic):
        runs = groupby(texts[0], shared.__contains__)
        wording = " ".join(" ".join(run) if is_shared else "..." for is_shared, run in runs)
        wording = textwrap.shorten(wording, _WORDING_CHARACTERS, placeholder=" ...")
        hints.append(f'Use for requests such as "{wording}".')
    descriptions = [*(f"{skill.description} {hint}" for hint in hints), hints[-1]]
    return [text for text in descriptions if len(text) <= MAX_DESCRIPTION]
