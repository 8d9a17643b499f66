"""`--name`: what the user calls the skills that a job creates."""

from collections.abc import Collection, Container, Sequence
from dataclasses import replace

from openclaw_skill.errors import InputError
from openclaw_skill.rollouts import Json
from openclaw_skill.skills import Skill, SkillSet, skill_name
from openclaw_skill.skills.skill import free_name


def name_record(name: str | None, taken: Container[str] = ()) -> Json:
    """For a job's description. It refuses, before anything is paid for, a name that could not be kept."""
    if name is None:
        return {}
    if name != skill_name(name):
        raise InputError(f"{name!r} is not a valid skill name: try {skill_name(name)!r}")
    if name in taken:
        raise InputError(f"the agent already has a skill named {name}: give another name")
    return {"name": name}


def named(skills: Sequence[Skill], name: str | None, taken: Collection[str] = ()) -> SkillSet:
    """A lone skill gets the name. Several get it ahead of their own."""
    if name is None:
        return SkillSet(skills)
    renamed: list[Skill] = []
    for skill in skills:
        wanted = skill_name(f"{name}-{skill.name.removeprefix(f'{name}-')}") if len(skills) > 1 else name
        renamed.append(replace(skill, name=free_name(wanted, {*taken, *(one.name for one in renamed)})))
    return SkillSet(renamed)
