"""A run folder's `skills/`, which holds the outcome of its latest job."""

import logging
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.rollouts import RunStore
from openclaw_skill.skills import Skill, SkillSet
from openclaw_skill.skills.folder import is_unchanged_export, read_skill, remove_export

logger = logging.getLogger(__name__)

UNPROVEN = "unproven"  # the folder for the best so far of a job that was interrupted


def save_skills(store: RunStore, skills: Sequence[Skill], name: str = "skills") -> list[str]:
    """Write the run's `skills/`, and clear away what earlier jobs left there. Returns the versions."""
    versions = [store.add_skill(skill) for skill in skills]
    folder = store.folder / name
    exports = {old: read_skill(old).version for old in folder.glob("*/") if is_unchanged_export(old)}
    current = {old for old, version in exports.items() if version in versions}
    for old in exports.keys() - current:
        with suppress(InputError):  # the store has no copy, so somebody else put it there
            store.skill(exports[old])
            remove_export(old)
    for place in (folder / skill.name for skill in skills):
        if os.path.lexists(place) and place not in current:
            _set_aside(place, store.folder / "edited-skills")
    SkillSet(skills).save(folder, overwrite=True)
    return versions


def _set_aside(edited: Path, folder: Path) -> None:
    """Which names a job will need is known only once it is paid for, too late to refuse."""
    places = (folder / (f"{edited.name}.{number}" if number > 1 else edited.name) for number in count(1))
    free = next(place for place in places if not os.path.lexists(place))
    folder.mkdir(exist_ok=True)
    shutil.move(edited, free)
    logger.warning("%s was written or changed by hand, so it is kept as %s.", edited, free)
