"""Skills from whatever a user names."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.skills.folder import SkillSet, read_each, report_broken
from openclaw_skill.skills.library import Library
from openclaw_skill.skills.library_file import LIBRARY_FILE
from openclaw_skill.skills.links import links_of
from openclaw_skill.skills.reading import named_apart
from openclaw_skill.skills.skill import Skill

logger = logging.getLogger(__name__)

SkillsLike = str | Path | Skill | Iterable[Skill] | None


@dataclass(frozen=True)
class FolderContents:
    skills: SkillSet
    broken: dict[Path, str]  # the cause, by SKILL.md
    documents: dict[str, Path]  # each skill's SKILL.md, by its name


def load_skills(source: SkillsLike) -> SkillSet:
    """Read a SKILL.md file, a skill's folder, a folder of skills or a library.

    A broken skill is left out and named in a warning. It is an error if no skill is left.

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
    contents = read_folder(path)
    causes = list(contents.broken.values())
    if not contents.skills:
        report_broken(causes[1:])
        raise InputError(causes[0] if causes else f"{path} holds no SKILL.md")
    report_broken(causes)
    return contents.skills


def read_folder(root: Path) -> FolderContents:
    found, broken = read_each(root)
    for document, skill in found.items():
        try:
            links_of(skill)
        except InputError as error:
            broken[document] = f"cannot read {document}: {error}"
    skills = named_apart({document: skill for document, skill in found.items() if document not in broken})
    for document, skill in skills.items():
        if skill.name != found[document].name:
            logger.warning("The name %s is taken, so %s is %s.", found[document].name, document, skill.name)
    return FolderContents(SkillSet(skills.values()), broken, {s.name: d for d, s in skills.items()})
