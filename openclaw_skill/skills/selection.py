"""Which skills a request gets. Evaluation and deployed agents both ask here, so they cannot differ."""

from collections.abc import Iterable

from openclaw_skill.skills.folder import SkillSet
from openclaw_skill.skills.skill import Skill


class SkillIndex:
    def __init__(self, skills: Iterable[Skill]) -> None:
        self.skills = SkillSet(skills)

    def select(self, request: str) -> SkillSet:
        return self.skills
