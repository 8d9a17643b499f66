"""The tasks that shaped a skill, kept by hash so that no later command counts them as held out."""

from collections.abc import Iterable
from dataclasses import replace

from openclaw_skill.skills.skill import Skill

SHAPED_BY = "shaped-by"


def shaping_tasks(skills: Iterable[Skill]) -> frozenset[str]:
    return frozenset(mark for skill in skills for mark in skill.metadata.get(SHAPED_BY, "").split())


def shaped_by(skill: Skill, marks: Iterable[str]) -> Skill:
    """The skill, also remembering the tasks that have these marks."""
    known = " ".join(sorted(shaping_tasks([skill]).union(marks)))
    return replace(skill, metadata={**skill.metadata, SHAPED_BY: known}) if known else skill
