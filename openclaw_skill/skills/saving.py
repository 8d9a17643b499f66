"""Writing skills. Only files that differ are touched, and only files that we made are ever removed."""

import logging
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import digest
from openclaw_skill.skills.markdown import render_skill, skill_fields
from openclaw_skill.skills.placement import Placement, Shelf
from openclaw_skill.skills.reading import SavedSkill, usual_mode
from openclaw_skill.skills.records import PREFIX, RECORDS_FILE, Records, recorded_metadata, records_path
from openclaw_skill.skills.skill import DOCUMENT, Skill

logger = logging.getLogger(__name__)

ARCHIVE = ".replaced"
_REMEMBERED_VERSIONS = 50


@dataclass(frozen=True)
class _Pending:
    placement: Placement
    skill: Skill  # as it will read back
    files: dict[str, bytes]  # those to write, SKILL.md last
    dropped: list[str]


class Save:
    """Making one decides everything, and refuses if it must. Nothing is written before `write`."""

    def __init__(self, skills: Sequence[Skill], root: Path, *, overwrite: bool = False) -> None:
        self.root, shelf = root, Shelf(root)
        placements = shelf.place(skills, overwrite=overwrite)
        self.folders = [placement.folder for placement in placements]
        self._drafts = list(map(_draft, placements))
        self._rivals = shelf.rivals(placements)

    def write(self) -> None:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            for draft in self._drafts:
                self._write(draft)
            for rival in self._rivals:
                kept = archive(rival, self.root)
                remove_files(rival)
                logger.warning("%s was learned from the same tasks, so it moved to %s.", rival.folder, kept)
        except OSError as error:
            raise InputError(f"cannot save skills in {self.root}: {error}") from None

    def _write(self, draft: _Pending) -> None:
        placement, folder = draft.placement, draft.placement.folder
        if placement.name != placement.skill.name:
            logger.warning("The name %s is taken, so this skill is %s.", placement.skill.name, folder)
        if placement.over and not placement.is_continuation:
            logger.warning("The earlier %s is kept in %s.", folder, archive(placement.over, self.root))
        if not folder.exists():
            # Built aside and renamed into place, so that a running agent never reads half a skill.
            with tempfile.TemporaryDirectory(dir=self.root, prefix=PREFIX) as scratch:
                _stage(draft, Path(scratch, "new"))
                Path(scratch, "new").rename(folder)
        elif draft.files:
            _update(draft)


def save_document(skill: Skill, path: Path) -> None:
    """Write a skill's text as a lone file, with its records beside it. An edited one is copied away first."""
    text, beside = render_skill(skill), records_path(path)
    if path.exists() and (there := path.read_bytes()) != text.encode():
        ours = Records.parse(beside.read_bytes()).written if beside.exists() else {}
        if digest(there) not in ours.values():
            kept = shutil.copy(path, path.with_stem(f"{path.stem}.{digest(there)[:8]}"))
            logger.warning("%s may have been changed by hand, so it is kept as %s.", path, kept)
    records = records_of(skill, text)
    records.written = {path.name: digest(text)}
    beside.write_bytes(records.text().encode())
    path.write_bytes(text.encode())


def records_of(skill: Skill, text: str, earlier: Iterable[str] = ()) -> Records:
    """What must be kept beside `text`, the skill's SKILL.md."""
    # Skills of unrelated runs can grow from equal blank ones, which were never on disk.
    versions = [*earlier, *(skill.ancestors if skill.document else ())]
    versions = [version for version in dict.fromkeys(versions) if version != skill.version]
    return Records(
        metadata=recorded_metadata(skill.metadata, skill_fields(text)["metadata"]),
        versions=[*versions, skill.version][-_REMEMBERED_VERSIONS:],
    )


def remove_files(export: SavedSkill) -> None:
    """Delete an unchanged export. Clutter that came later stays, and so do the folders that hold it."""
    _remove(export.folder, [export.document.name, *export.skill.all_files, RECORDS_FILE])
    with suppress(OSError):
        export.folder.rmdir()


def _draft(placement: Placement) -> _Pending:
    over, skill = placement.over, replace(placement.skill, name=placement.name)
    if over and over.skill == skill and not skill.document:
        return _Pending(placement, skill, {}, [])
    there = {**over.skill.all_files, DOCUMENT: over.document.read_bytes()} if over else {}
    written = over.records.written if over else {}
    ours = {path for path, data in there.items() if written.get(path) == digest(data)}
    is_our_text = not over or DOCUMENT in ours
    if over and placement.is_continuation and not (is_our_text and skill.document):
        skill = replace(skill, document=over.skill.document)  # it may have gained a comment since
    as_written = replace(skill, name=over.written_name) if over and over.written_name else skill
    text = render_skill(as_written, valid_name=is_our_text)
    wanted = {**skill.all_files, DOCUMENT: text.encode()}
    dropped = sorted(ours - wanted.keys() - (over.skill.withheld.keys() if over else set()))
    switched = skill.executable ^ over.skill.executable if over else frozenset()
    files = {path: data for path, data in wanted.items() if there.get(path) != data or path in switched}
    if over and not (files or dropped) and over.skill.metadata == skill.metadata:
        return _Pending(placement, skill, {}, [])
    _refuse_links_out(placement.folder, files)

    earlier = over.skill.ancestors if over and placement.is_continuation else ()
    records = records_of(skill, text, [*earlier, placement.skill.version])
    records.written = {
        path: digest(wanted[path]) for path in sorted(wanted) if path in ours or path not in there
    }
    records.namesake = placement.skill.name if skill.name != placement.skill.name else ""
    records.namesake = records.namesake or (over.records.namesake if over else "")
    return _Pending(placement, skill, {RECORDS_FILE: records.text().encode(), **files}, dropped)


def _refuse_links_out(folder: Path, paths: Iterable[str]) -> None:
    for path in paths:
        if not (folder / path).resolve().is_relative_to(folder.resolve()) or (folder / path).is_dir():
            raise InputError(f"cannot save {folder / path}: a folder or a link is in its place")


def _stage(draft: _Pending, folder: Path) -> None:
    over = draft.placement.over
    modes: Mapping[str, int] = over.skill.modes if over else draft.skill.modes
    for path, data in draft.files.items():
        is_executable = path in draft.skill.executable
        mode = modes.get(path, usual_mode(is_executable))
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
        is_kept = path == DOCUMENT or bool(mode & 0o100) == is_executable
        (folder / path).chmod(mode if is_kept else usual_mode(is_executable))


def _update(draft: _Pending) -> None:
    """Every file is written before any is swapped in, so a full disk changes nothing."""
    folder, over = draft.placement.folder, draft.placement.over
    with tempfile.TemporaryDirectory(dir=folder, prefix=PREFIX) as scratch:
        _stage(draft, Path(scratch))
        _remove(folder, draft.dropped)
        for path in draft.files:
            target = (over.document if over and path == DOCUMENT else folder / path).resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, path).replace(target)
    with suppress(OSError):
        os.utime(folder.parent)  # a running agent looks at this on every call, and at each skill less often


def _remove(folder: Path, paths: Iterable[str]) -> None:
    for path in map(Path, paths):
        (folder / path).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in path.parents[:-1]:
                (folder / parent).rmdir()


def archive(saved: SavedSkill, root: Path) -> Path:
    """As a zip file, which no agent takes for a skill."""
    home = root.absolute().parent if saved.folder == root else root
    path = home / ARCHIVE / f"{saved.skill.name}.{digest(saved.skill.version + saved.skill.document)[:8]}.zip"
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as zipped:
        for name in (saved.document.name, RECORDS_FILE, *saved.skill.all_files):
            if (saved.folder / name).exists():
                zipped.write(saved.folder / name, f"{saved.folder.name}/{name}")
    return path
