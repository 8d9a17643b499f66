"""Which files of a user's folder must change for it to hold a result's skills."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Literal

from openclaw_skill.errors import InputError
from openclaw_skill.review.changeset import Changeset, FileState
from openclaw_skill.skills import Skill
from openclaw_skill.skills.library_file import current_versions
from openclaw_skill.skills.placement import Shelf
from openclaw_skill.skills.reading import SavedSkill, named_apart, read_saved
from openclaw_skill.skills.records import RECORDS_FILE, is_document, records_path
from openclaw_skill.skills.saving import ARCHIVE, Save, archive
from openclaw_skill.skills.skill import DOCUMENT

ChangeKind = Literal["changed", "added", "removed"]
Files = dict[Path, FileState | None]


@dataclass(frozen=True)
class SkillChange:
    name: str
    old: Skill | None
    new: Skill | None

    @property
    def kind(self) -> ChangeKind:
        return "added" if not self.old else "changed" if self.new else "removed"


def changes_between(before: Sequence[Skill], after: Sequence[Skill]) -> list[SkillChange]:
    old, new = ({skill.name: skill for skill in side} for side in (before, after))
    changes = (SkillChange(name, old.get(name), new.get(name)) for name in sorted(old | new))
    return [change for change in changes if change.old != change.new]


class Destination:
    """A folder of skills, a skill's folder or a skill's file, as it is now."""

    def __init__(self, path: Path) -> None:
        self.path, self.root = path, path if path.is_dir() else path.parent
        found = Shelf(path).saved if path.is_dir() else [read_saved(path)] if path.exists() else []
        self._saved = {saved.document: saved for saved in found}
        as_loaded = named_apart({saved.document: saved.skill for saved in found})
        self._named = {skill.name: self._saved[document] for document, skill in as_loaded.items()}

    def pending(self, changes: Sequence[SkillChange]) -> list[SkillChange]:
        """Those that are still to make. Refuses if one of their skills is neither as before nor as after."""
        left = []
        for change in changes:
            saved = self._named.get(change.name)
            if not saved and change.name in current_versions(self.root):
                raise InputError(f"{change.name} is stored in the library {self.root}: use Library.update")
            if _is_as(saved, change.new):
                continue
            if not _is_as(saved, change.old):
                what = f"{saved.folder} has changed" if saved else f"{change.name} is unreadable or gone"
                raise InputError(f"{what} since the run, so nothing was written to {self.path}")
            left.append(change)
        return left

    def changeset(self, changes: Sequence[SkillChange]) -> Changeset:
        """Each save is rehearsed on a copy, so the files are those that `SkillSet.save` would write."""
        wanted: Files = {}
        for change in changes:
            for saved in self._copies(change.name) or [None]:
                with tempfile.TemporaryDirectory() as scratch:
                    if saved and change.new:
                        wanted |= _edited(saved, change.new, Path(scratch))
                    elif saved:
                        wanted |= self._removed(saved, Path(scratch))
                    elif change.new:
                        wanted |= self._added(change.new, Path(scratch))
        return Changeset.towards(wanted, self.root)

    def _copies(self, name: str) -> list[SavedSkill | None]:
        """A project may keep one skill in the folders of several agents."""
        first = self._named.get(name)
        return [saved for saved in self._saved.values() if first and saved.skill == first.skill]

    def _added(self, skill: Skill, scratch: Path) -> Files:
        folder = self.root / skill.name
        if self.path.is_file() or Save([skill], self.root).folders != [folder]:
            raise InputError(f"cannot add {skill.name} to {self.path}: a file or another skill has its place")
        Save([skill], scratch).write()
        return {folder / name: state for name, state in _files_in(scratch / skill.name).items()}

    def _removed(self, saved: SavedSkill, scratch: Path) -> Files:
        """A link is removed, and what it leads to stays: other agents may use that."""
        zipped = archive(saved, scratch)
        home = self.root.parent if saved.folder == self.root and self.path.is_dir() else self.root
        files: Files = {home / ARCHIVE / zipped.name: FileState.at(zipped)}
        for path in _places(saved).values():
            way = [step for step in (path, *path.parents) if step.is_relative_to(saved.folder)]
            files[next(filter(Path.is_symlink, reversed(way)), path)] = None
        return files


def _is_as(saved: SavedSkill | None, skill: Skill | None) -> bool:
    if saved and skill:
        return _own_part(saved.skill) == _own_part(replace(skill, name=saved.skill.name))
    return not (saved or skill)


def _own_part(skill: Skill) -> Skill:
    """Without the skills in its subfolders, which are changed on their own."""
    inner = tuple(f"{path.parent}/" for path in map(PurePosixPath, skill.files) if is_document(path.name))
    files = {name: data for name, data in skill.files.items() if not name.startswith(inner)}
    withheld = {name: text for name, text in skill.withheld.items() if not name.startswith(inner)}
    return replace(skill, files=files, withheld=withheld, executable=skill.executable & {*files, *withheld})


def _edited(saved: SavedSkill, skill: Skill, scratch: Path) -> Files:
    # A skill whose name a neighbour has was loaded under another.
    skill = _own_part(replace(skill, name=saved.skill.name))
    places, copy = _places(saved), scratch / saved.folder.name
    for name, path in places.items():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            shutil.copy(path, copy / name)
    old = _files_in(copy)
    Save([replace(skill, ancestors=(read_saved(copy).skill.version, *skill.ancestors))], scratch).write()
    new = _files_in(copy)
    files: Files = {}
    for name in (name for name in old | new if old.get(name) != new.get(name)):
        path = places.get(name, saved.folder / name)
        is_inside = path.resolve().is_relative_to(saved.folder.resolve())
        if not (is_inside or name in old) or (name not in old and os.path.lexists(path)):
            raise InputError(f"cannot write {path}: a folder, a link or another file is in its place")
        files[path.resolve() if path.is_symlink() and name in new else path] = new.get(name)
    return files


def _places(saved: SavedSkill) -> dict[str, Path]:
    """Where each of a skill's files is, by the name that it has in a new folder."""
    beside = {name: saved.folder / name for name in _own_part(saved.skill).all_files}
    return {**beside, RECORDS_FILE: records_path(saved.document), DOCUMENT: saved.document}


def _files_in(folder: Path) -> dict[str, FileState | None]:
    paths = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): FileState.at(path) for path in paths}
