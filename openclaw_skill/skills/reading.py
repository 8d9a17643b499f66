"""Finding SKILL.md folders, and reading one with our records of it."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import digest
from openclaw_skill.skills.markdown import MAX_BYTES, skill_fields
from openclaw_skill.skills.records import PREFIX, STAMP, Records, is_document, records_path
from openclaw_skill.skills.skill import DOCUMENT, Skill

MAX_FOLDER_BYTES = 100_000_000
_AS_GENERATED = re.compile(r'---\r?\n((metadata:|[\w-]+: ".*"|  ".*")\r?\n)+---')  # no comment was added
UNREAD_WORK = {".git", ".venv", "node_modules"}
_CLUTTER = {"__pycache__", ".DS_Store", *UNREAD_WORK}


@dataclass(frozen=True)
class SavedSkill:
    skill: Skill
    records: Records
    document: Path

    @property
    def folder(self) -> Path:
        return self.document.parent

    @property
    def is_unchanged_export(self) -> bool:
        """Whether we made this folder, and nobody has changed it or added work to it."""
        return (
            self.records.versions[-1:] == [self.skill.version]
            and self.records.written.keys() == {DOCUMENT, *self.skill.all_files}
            and self.records.written[DOCUMENT] == digest(self.document.read_bytes())
            and not any(map(Path.is_symlink, [self.folder, self.document]))
            and not any(path.name in UNREAD_WORK for path in self.folder.rglob("*"))
        )


def walk_skills(
    root: Path, skip: Callable[[Path], bool] = lambda _: False
) -> Iterator[tuple[Path, Path | None]]:
    """Each folder at or below `root`, with its SKILL.md if it is a skill's. Those are not entered."""
    seen = set()  # links can lead in a circle
    for place, children, names in os.walk(root, followlinks=True):
        folder, real = Path(place), os.path.realpath(place)
        document = min(filter(is_document, names), default=None)
        is_entered = real not in seen and not document
        visible = (name for name in children if is_entered and not name.startswith("."))
        children[:] = sorted(name for name in visible if not skip(folder / name))
        if real not in seen:
            seen.add(real)
            yield folder, folder / document if document else None


def read_saved(path: Path) -> SavedSkill:
    """Read a skill's folder. A file not named SKILL.md is read without its neighbours."""
    document = path / DOCUMENT if path.is_dir() else path
    try:
        return _read(document)
    except UnicodeDecodeError:
        raise InputError(f"cannot read {document}: save it as UTF-8") from None
    except (InputError, OSError) as error:
        raise InputError(f"cannot read {document}: {error}") from None


def usual_mode(is_executable: bool) -> int:
    return 0o755 if is_executable else 0o644


def _read(document: Path) -> SavedSkill:
    if (status := document.stat()).st_size > MAX_BYTES:
        raise InputError(f"it is over {MAX_BYTES:,} bytes")
    fields = skill_fields(document.read_bytes().decode())
    paths = _files_beside(document) if is_document(document.name) else {}
    statuses = {name: path.stat() for name, path in paths.items()}
    if sum(one.st_size for one in statuses.values()) > MAX_FOLDER_BYTES:
        raise InputError(f"its folder holds over {MAX_FOLDER_BYTES:,} bytes")
    executable = frozenset(name for name, one in statuses.items() if one.st_mode & stat.S_IXUSR)
    modes = {name: one.st_mode & 0o777 for name, one in {DOCUMENT: status, **statuses}.items()}
    try:
        records = Records.parse(records_path(document).read_bytes())
    except FileNotFoundError:
        records = Records()
    stamp = fields["metadata"].get(STAMP)
    fields["metadata"] = records.over(fields["metadata"])
    skill = Skill(
        **fields,
        files={name: path.read_bytes() for name, path in paths.items()},
        executable=executable,
        modes={name: mode for name, mode in modes.items() if mode != usual_mode(name in executable)},
    )
    if stamp and not records.versions:
        skill, records = _from_format_1(skill, stamp)
    return SavedSkill(records.with_ancestors(skill), records, document)


def _from_format_1(skill: Skill, stamp: str) -> tuple[Skill, Records]:
    records = Records(versions=[stamp.removeprefix("1:")])
    if records.versions != [skill.version] or not _AS_GENERATED.match(skill.document):
        return skill, records
    files = {DOCUMENT: skill.document.encode(), **skill.all_files}
    records.written = {path: digest(data) for path, data in files.items()}
    return replace(skill, document=""), records  # so that it is next written as format 2


def _files_beside(document: Path) -> dict[str, Path]:
    root, paths = document.parent, {}
    for folder, children, names in os.walk(root, followlinks=True):
        found = sorted({*names, *children} - _CLUTTER)
        children.clear()
        for path in (Path(folder, name) for name in found if not name.startswith(PREFIX)):
            if path.is_symlink() and not path.resolve().is_relative_to(root.resolve()):
                raise InputError(f"{path} links to a place outside the skill's folder")
            if path.is_file() and path != document:
                paths[path.relative_to(root).as_posix()] = path
            elif path.is_dir() and not (path.is_symlink() and any(map(path.samefile, path.parents))):
                children.append(path.name)
    return paths
