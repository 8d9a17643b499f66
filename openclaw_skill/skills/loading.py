"""Skills from whatever a user names."""

from collections.abc import Iterable
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.skills.folder import SkillSet, read_skill, read_skills, refuse_repeated_names
from openclaw_skill.skills.library import Library
from openclaw_skill.skills.library_file import LIBRARY_FILE
from openclaw_skill.skills.skill import Skill

SkillsLike = str | Path | Skill | Iterable[Skill] | None


def load_skills(source: SkillsLike) -> SkillSet:
    """Read a SKILL.md file, a skill's folder, a folder of skills or a library.

    Args:
        source: Its path. `Skill` objects pass through, and None gives no skills.
    """
    if isinstance(source, Skill):
        return SkillSet([source])
    if not isinstance(source, str | Path):
        given = SkillSet(source or ())
        if not all(isinstance(skill, Skill) for skill in given):
            raise InputError("skills must be one file, one folder, a library, or Skill objects")
        return given
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"there is no skill at {path}")
    if (path / LIBRARY_FILE).is_file():
        return Library(path).skills()
    skills = SkillSet([read_skill(path)]) if path.is_file() else read_skills(path)
    if not skills and any(not entry.name.startswith(".") for entry in path.iterdir()):
        raise InputError(f"{path} holds no SKILL.md")
    refuse_repeated_names(skills, f" in {path}")
    return skills
