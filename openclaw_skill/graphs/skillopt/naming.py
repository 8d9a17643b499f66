"""A name and a description for a new skill. An outside agent chooses a skill by these alone."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from pydantic import BaseModel, Field

from openclaw_skill.errors import BudgetExhausted
from openclaw_skill.graphs.skillopt.cases import deal
from openclaw_skill.graphs.skillopt.context import SkillOptJob, ask, train_split
from openclaw_skill.graphs.skillopt.proposers.answers import brief
from openclaw_skill.graphs.skillopt.views import fit
from openclaw_skill.graphs.triggers.descriptions import is_readable
from openclaw_skill.skills import Skill, skill_name
from openclaw_skill.skills.skill import free_name
from openclaw_skill.skills.words import excerpt, words
from openclaw_skill.tasks import Task

_REQUESTS_SHOWN = 6
_BODY_TOKENS = 800
_LONGEST_NAME = 5  # words
_TASKS_READ, _RARE = 200, 0.125


class _Label(BaseModel):
    name: str = Field(max_length=64)
    description: str = Field(max_length=500)


async def described(job: SkillOptJob, skill: Skill, taken: Collection[str] = ()) -> Skill:
    """The skill as it is, unless the optimizer writes a label that is readable, apt and not private."""
    if not (job.method.settings.describe and any(style.needs_model for style in job.method.styles)):
        return skill
    scrub, tasks = job.cached(train_split).scrub, deal(job.tasks.train, 1, 1, job.seed)[:_REQUESTS_SHOWN]
    requests = "\n".join(f"- {brief(task.prompt, scrub)}" for task in tasks)
    try:
        label = await ask(job, "describe", _Label, body=fit(skill.body, _BODY_TOKENS), requests=requests)
    except BudgetExhausted:
        return skill
    if label is None:
        return skill
    name, description = skill_name(label.name), " ".join(label.description.split())
    subject = set(words(f"{requests} {skill.body}"))
    is_private = any(scrub(text) != text for text in (label.name, description))
    if is_private or not is_readable(description) or subject.isdisjoint(words(description)):
        return skill
    if _is_too_narrow(name, job.tasks.train):
        return skill
    is_name = bool(words(name)) and name.count("-") < _LONGEST_NAME
    return replace(skill, name=free_name(name, taken) if is_name else skill.name, description=description)


def _is_too_narrow(name: str, train: Sequence[Task]) -> bool:
    """A small model names the subject of the first request that it reads, though few others share it."""
    uses = Counter(word for task in train[:_TASKS_READ] for word in set(words(excerpt(task.prompt))))
    return any(0 < uses[word] <= _RARE * min(len(train), _TASKS_READ) for word in words(name))
