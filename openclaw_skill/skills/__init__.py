"""Skills, their SKILL.md folders, edits, trees and libraries."""

from openclaw_skill.skills.folder import SkillSet
from openclaw_skill.skills.library import Library
from openclaw_skill.skills.links import link_path
from openclaw_skill.skills.loading import SkillsLike, load_skills
from openclaw_skill.skills.merging import merge_skills
from openclaw_skill.skills.selection import SkillIndex
from openclaw_skill.skills.skill import Skill, skill_name

__all__ = [
    "Library",
    "Skill",
    "SkillIndex",
    "SkillSet",
    "SkillsLike",
    "link_path",
    "load_skills",
    "merge_skills",
    "skill_name",
]
