"""Lays each failed train task to a skill that was used, to one that should have fired, or to a gap."""

from collections import defaultdict
from collections.abc import Container, Sequence
from typing import Any, Literal

from pydantic import BaseModel

from openclaw_skill.graphs.method import Job
from openclaw_skill.graphs.verdict import as_change
from openclaw_skill.rollouts import Request, Rollout
from openclaw_skill.skills import Skill, SkillIndex
from openclaw_skill.tasks import Task

Cause = Literal["missed", "used", "gap"]
_ORDER = ("missed", "used", "gap")  # the smallest remedy first
_SUSPECTS = 4  # the nearest skills, to try on each failure
_FEWEST_MISSES = 2  # any skill can mend one task by luck
_ROUNDING = 1e-9


class Blame(BaseModel):
    cause: Cause
    skill: str  # none for a gap
    tasks: list[str]

    def __str__(self) -> str:
        return {
            "missed": f"{self.skill}, which should have fired",
            "used": f"{self.skill}, which was used",
            "gap": "a gap: no skill is for them",
        }[self.cause]


class SkillUse:
    """How some tasks went with a folder's skills, and which of them each task got."""

    def __init__(self, job: Job[Any], tasks: Sequence[Task], rollouts: Sequence[Rollout]) -> None:
        scored = [(task, one) for task, one in zip(tasks, rollouts, strict=True) if one.score is not None]
        self.tasks = [task for task, _ in scored]
        self.scores = {task.id: one.score or 0.0 for task, one in scored}
        self.skills = {task.id: job.kept(one.skills) for task, one in scored}

    def of(self, name: str) -> list[Task]:
        """The tasks that got this skill, or with no name those that got none."""
        names = {task: [skill.name for skill in skills] or [""] for task, skills in self.skills.items()}
        return [task for task in self.tasks if name in names[task.id]]

    def failed(self, tasks: Sequence[Task]) -> list[Task]:
        return [task for task in tasks if self.scores[task.id] < 1]

    def is_beaten_by(self, rollout: Rollout) -> bool:
        return (rollout.score or 0) > self.scores[rollout.task_id] + _ROUNDING


async def use_on(job: Job[Any], split: str, skills: Sequence[Skill]) -> SkillUse:
    """A task is paid for again only if its skills have changed."""
    tasks = job.tasks.train if split == "train" else job.tasks.val
    requests = job.requests(tasks, as_change(job.skills, skills, job.agents), split)
    return SkillUse(job, tasks, await job.rollouts(requests))


async def blames(
    job: Job[Any], use: SkillUse, skills: Sequence[Skill], trained: Container[str]
) -> list[Blame]:
    laid: dict[tuple[Cause, str], list[str]] = defaultdict(list)
    for name, tasks in (await _missed(job, use, skills, trained)).items():
        laid["missed", name] = tasks
    for task in use.failed(use.tasks):
        if not use.skills[task.id] and "" in trained:  # unless a new description comes first
            laid["gap", ""].append(task.id)
        for skill in use.skills[task.id]:
            if skill.name in trained:
                laid["used", skill.name].append(task.id)
    found = [Blame(cause=cause, skill=name, tasks=tasks) for (cause, name), tasks in laid.items()]
    return sorted(found, key=lambda blame: (_ORDER.index(blame.cause), -len(blame.tasks)))


async def _missed(
    job: Job[Any], use: SkillUse, skills: Sequence[Skill], trained: Container[str]
) -> dict[str, list[str]]:
    """A skill should have fired if tasks go better with it forced in. The best has first claim."""
    index = SkillIndex(skills)
    trials = [
        (rank, Request(task, job.agents[0], [*use.skills[task.id], skill], tags={"split": "train"}))
        for task in use.failed(use.tasks)
        for rank, skill in enumerate(index.nearest(task.prompt, _SUSPECTS))
        if skill.name in trained and skill not in use.skills[task.id]
    ]
    affordable = int(min(len(trials), job.budget.rollouts_left / 4))
    requests = [request for _, request in sorted(trials, key=lambda trial: trial[0])[:affordable]]
    mended: dict[str, list[str]] = defaultdict(list)
    for request, rollout in zip(requests, await job.rollouts(requests), strict=True):
        if use.is_beaten_by(rollout):
            mended[request.skills[-1].name].append(request.task.id)
    claims: dict[str, list[str]] = {}
    for name in sorted(mended, key=lambda name: -len(mended[name])):
        taken = {task for tasks in claims.values() for task in tasks}
        tasks = [task for task in mended[name] if task not in taken]
        # A task that got another skill may only need that one mended, so those that got none come first.
        unserved = [task for task in tasks if not use.skills[task]]
        if len(tasks) >= _FEWEST_MISSES:
            claims[name] = unserved if len(unserved) >= _FEWEST_MISSES else tasks
    return claims
