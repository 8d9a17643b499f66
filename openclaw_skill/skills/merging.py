"""Many skills into one set with no duplicate and no repeated name."""

import itertools
from collections.abc import Container, Iterable
from dataclasses import replace

from openclaw_skill.skills.folder import SkillSet
from openclaw_skill.skills.links import instructions_of, links_of, with_links
from openclaw_skill.skills.skill import MAX_NAME, Skill


def merge_skills(skills: Iterable[Skill]) -> SkillSet:
    """The first of several duplicates stays, and gains the paths of the others."""
    merged: dict[str, Skill] = {}
    names: set[str] = set()
    for skill in skills:
        key = instructions_of(skill)
        merged[key] = absorb(merged[key], skill) if key in merged else with_free_name(skill, names)
        names.add(merged[key].name)
    return SkillSet(merged.values())


def absorb(kept: Skill, other: Skill) -> Skill:
    """`kept`, also knowing what `other` is for."""
    return with_links(replace(kept, metadata={**other.metadata, **kept.metadata}), links_of(other))


def with_free_name(skill: Skill, taken: Container[str]) -> Skill:
    if skill.name not in taken:
        return skill
    names = (f"{skill.name[: MAX_NAME - len(str(n)) - 1].rstrip('-')}-{n}" for n in itertools.count(2))
    return replace(skill, name=next(name for name in names if name not in taken))
