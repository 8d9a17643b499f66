"""The skill that `optimize` begins with."""

from pathlib import Path

from openclaw_skill.skills import Skill, skill_name
from openclaw_skill.tasks import TaskSet
from openclaw_skill.tasks.transcript import shorten


def starting_skill(given: Skill | None, tasks: TaskSet) -> Skill:
    """The user's skill, or else a blank one, which is trained on every task and used for every request."""
    if given:
        return given
    name = skill_name(Path(tasks.name).stem)
    example = shorten(" ".join(tasks.train[0].prompt.split()), 200)
    description = f"How to handle requests of the kind in {name}, such as: {example}"
    return Skill(name, description, metadata={"always": "true"})
