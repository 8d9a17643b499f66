"""Where a skill came from: its ancestors, and the tasks that shaped it, which are never again held out."""

from collections.abc import Iterable
from dataclasses import replace

from openclaw_skill.skills.skill import Skill

SHAPED_BY, PROVEN_WITH = "shaped-by", "proven-with"


def shaping_tasks(skills: Iterable[Skill]) -> frozenset[str]:
    return frozenset(mark for skill in skills for mark in skill.metadata.get(SHAPED_BY, "").split())


def shaped_by(skill: Skill, marks: Iterable[str]) -> Skill:
    """The skill, also remembering the tasks that have these marks."""
    known = " ".join(sorted(shaping_tasks([skill]).union(marks)))
    return replace(skill, metadata={**skill.metadata, SHAPED_BY: known}) if known else skill


def proven_with(skill: Skill, company: Iterable[Skill]) -> Skill:
    """The skill, remembering the learned skills that were measured beside it, which are no rivals of it."""
    names = {skill.name, *(other.name for other in company if other.metadata.get(SHAPED_BY))}
    return replace(skill, metadata={**skill.metadata, PROVEN_WITH: " ".join(sorted(names))})


def are_mostly_among(tasks: frozenset[str], others: frozenset[str]) -> bool:
    return 2 * len(tasks & others) > len(tasks)


def is_ancestor(there: Skill, skill: Skill) -> bool:
    """Whether `there` is this skill or a version that it grew from, under its own name or a free one."""
    versions = {there.version, replace(there, name=skill.name).version}
    return not versions.isdisjoint([skill.version, *skill.ancestors])


def has_diverged(there: Skill, skill: Skill) -> bool:
    """Whether `there`, which is no ancestor of this skill, grew from it or from one of those."""
    return not set(there.ancestors).isdisjoint([skill.version, *skill.ancestors])
