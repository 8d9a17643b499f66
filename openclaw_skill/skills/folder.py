"""Skills on disk: `<root>/<name>/SKILL.md` folders."""

import logging
import textwrap
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.skills.reading import read_saved, walk_skills
from openclaw_skill.skills.saving import Save, remove_files
from openclaw_skill.skills.skill import Skill

logger = logging.getLogger(__name__)


class SkillSet(tuple[Skill, ...]):
    """Skills in the order in which an agent sees them."""

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Update each skill where the version that it grew from is, or else give it a new folder.

        An unrelated skill of the same name stays, and the new one gets a free name. If a skill has changed
        on disk since it was loaded, nothing is written. `overwrite` replaces both, and archives them.
        """
        refuse_repeated_names(self)
        save = Save(self, Path(folder).expanduser(), overwrite=overwrite)
        save.write()
        return save.root


def read_skill(path: Path) -> Skill:
    """Read a skill's folder. A file not named SKILL.md is read without its neighbours."""
    saved = read_saved(path)
    if saved.left_out:
        logger.warning(
            "%s is read without %s.", saved.folder, textwrap.shorten(", ".join(saved.left_out), 500)
        )
    return saved.skill


def read_each(root: Path) -> tuple[dict[Path, Skill], dict[Path, str]]:
    """By each SKILL.md at or below `root`: the skills that can be read, and why the others cannot."""
    skills, broken = {}, {}
    for document in [root] if root.is_file() else filter(None, (each for _, each in walk_skills(root))):
        try:
            skills[document] = read_skill(document)
        except InputError as error:
            broken[document] = str(error)
    return skills, broken


def read_skills(root: Path) -> SkillSet:
    skills, broken = read_each(root)
    report_broken(broken.values())
    return SkillSet(skills.values())


def report_broken(causes: Iterable[str]) -> None:
    for cause in causes:
        logger.warning("A skill is left out: %s", cause)


def is_unchanged_export(folder: Path) -> bool:
    """Whether `SkillSet.save` made this folder and it is still as written."""
    try:
        return read_saved(folder).is_unchanged_export
    except InputError:
        return False


def remove_export(folder: Path) -> None:
    """Delete the files of an unchanged export. Any other folder is left as it is."""
    if is_unchanged_export(folder):
        remove_files(read_saved(folder))


def refuse_repeated_names(skills: Iterable[Skill], where: str = "") -> None:
    for name, count in Counter(skill.name for skill in skills).items():
        if count > 1:
            raise InputError(f"{count} skills{where} are named {name}")
