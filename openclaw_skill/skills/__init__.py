"""Skills, their SKILL.md folders, edits, trees and libraries."""

from openclaw_skill.skills.folder import SkillSet, SkillsLike, load_skills
from openclaw_skill.skills.selection import SkillIndex
from openclaw_skill.skills.skill import Skill, skill_name

__all__ = ["Skill", "SkillIndex", "SkillSet", "SkillsLike", "load_skills", "skill_name"]
