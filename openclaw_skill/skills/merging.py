"""Many skills into one set with no duplicate and no repeated name."""

from collections.abc import Container, Iterable
from dataclasses import replace

from openclaw_skill.skills.folder import SkillSet
from openclaw_skill.skills.links import instructions_of, links_of, with_links
from openclaw_skill.skills.provenance import shaped_by, shaping_tasks
from openclaw_skill.skills.records import RECORDS
from openclaw_skill.skills.skill import Skill, free_name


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
    """`kept`, also knowing what `other` is for, and which tasks shaped it."""
    records = {key: value for key, value in other.metadata.items() if key in RECORDS}
    joined = replace(kept, metadata={**records, **kept.metadata})
    return shaped_by(with_links(joined, links_of(other)), shaping_tasks([other]))


def with_free_name(skill: Skill, taken: Container[str]) -> Skill:
    return replace(skill, name=free_name(skill.name, taken)) if skill.name in taken else skill
