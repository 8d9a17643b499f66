"""The skill that `optimize` begins with."""

from collections.abc import Iterable

from openclaw_skill.errors import InputError
from openclaw_skill.graphs.publishing import group_of, new_skill, scope_of
from openclaw_skill.skills import Skill
from openclaw_skill.skills.links import is_always_used, link_learned
from openclaw_skill.skills.merging import with_free_name
from openclaw_skill.skills.selection import is_asked_for
from openclaw_skill.tasks import TaskSet


def starting_skill(given: Skill | None, tasks: TaskSet, own: Iterable[Skill] = ()) -> Skill:
    """The user's skill or a blank one, with the record that selects it at the gate and once deployed."""
    # Under the name of one of the agent's `own` skills, a blank one would be measured in its place.
    skill = given or with_free_name(new_skill(tasks.name, tasks.train), {skill.name for skill in own})
    if skill.manual_only:
        for split, held in (("train", tasks.train), ("val", tasks.val)):
            if not any(is_asked_for(skill, task.prompt) for task in held):
                raise InputError(
                    f"skill {skill.name} is manual-only, and no {split} task asks for it:"
                    f" start the prompts with /{skill.name}"
                )
    if skill.manual_only or is_always_used(skill):
        return skill
    # A group of its own: two skills that are optimized on the same tasks are no rivals.
    group = group_of(tasks.train, skill.name)
    return link_learned([skill], scope_of(tasks.train, tasks.val), group)[0]
