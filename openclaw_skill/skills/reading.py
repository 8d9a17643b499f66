"""Finding SKILL.md folders, and reading one with our records of it."""

import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import digest
from openclaw_skill.skills.markdown import skill_fields
from openclaw_skill.skills.records import PREFIX, STAMP, Records, is_document, records_path
from openclaw_skill.skills.skill import DOCUMENT, Skill, free_name

MAX_FOLDER_BYTES = 100_000_000
_AS_GENERATED = re.compile(r'---\r?\n((metadata:|[\w-]+: ".*"|  ".*")\r?\n)+---')  # no comment was added
UNREAD_WORK = {".git", ".venv", "node_modules"}
_CLUTTER = {"__pycache__", ".DS_Store", *UNREAD_WORK}
# The hidden folders in which agents and their catalogues keep skills. Others hold what was put away.
_HIDDEN_SHELVES = {".agents", ".claude", ".codex", ".curated", ".experimental", ".openclaw", ".system"}
# A SKILL.md in these parts of a skill is its material, and no skill of its own.
_MATERIAL = re.compile(
    r"(asset|eval|evaluation|example|fixture|reference|script|template|test)s?|.*-workspace"
)


@dataclass(frozen=True)
class SavedSkill:
    skill: Skill
    records: Records
    document: Path
    left_out: tuple[str, ...] = ()  # files that were not read, each with the reason
    written_name: str = ""  # if a neighbour has that name too, and this skill goes by another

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
    """Each SKILL.md at or below `root` with its folder, and each folder between skills with None.

    A `root` that is a skill's own folder means that skill alone.
    """
    seen, within_skills = set(), set()  # links can lead in a circle
    for place, children, names in os.walk(root, followlinks=True):
        folder, real = Path(place), os.path.realpath(place)
        document = min(filter(is_document, names), default=None)
        if real in seen or (document and folder == root):
            children.clear()
        elif document or folder.parent in within_skills:
            within_skills.add(folder)
            children[:] = [n for n in children if not (_MATERIAL.fullmatch(n) or (folder / n).is_symlink())]
        children[:] = sorted(name for name in children if _may_hold_skills(name) and not skip(folder / name))
        if real not in seen and (document or folder not in within_skills):
            yield folder, folder / document if document else None
        seen.add(real)


def named_apart(found: Mapping[Path, Skill]) -> dict[Path, Skill]:
    """Skills by their SKILL.md, without copies. Different skills of one name become `name-2` and so on."""
    taken = {skill.name for skill in found.values()}
    if len(taken) == len(found):
        return dict(found)
    versions: dict[str, set[str]] = {}
    kept = {}
    for document in sorted(found, key=lambda d: (d.parent.name != found[d].name, len(d.parts), d)):
        skill = found[document]
        if skill.name not in versions:
            kept[document] = skill
        elif skill.version not in versions[skill.name]:
            renamed = replace(skill, name=free_name(skill.name, taken))
            kept[document] = replace(renamed, ancestors=(*skill.ancestors, renamed.version))
            taken.add(renamed.name)
        versions.setdefault(skill.name, set()).update(skill.ancestors)
    return {document: kept[document] for document in found if document in kept}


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


def _may_hold_skills(name: str) -> bool:
    return name in _HIDDEN_SHELVES or not (name.startswith(".") or name in _CLUTTER)


def _read(document: Path) -> SavedSkill:
    if not stat.S_ISREG((status := document.stat()).st_mode) or status.st_size > MAX_FOLDER_BYTES:
        raise InputError(f"it must be a file of at most {MAX_FOLDER_BYTES:,} bytes")
    text, has_folder = document.read_bytes().decode(), is_document(document.name)
    if document.is_symlink() and document.resolve().suffix.lower() != ".md" and "description:" not in text:
        raise InputError("it links to a file that is no skill")  # such as a key, which a model would be sent
    fields = skill_fields(text, document.parent.resolve().name if has_folder else document.stem)
    paths, left_out = _files_beside(document) if has_folder else ({}, [])
    statuses = {name: path.stat() for name, path in paths.items()}
    room = MAX_FOLDER_BYTES
    for name in sorted(statuses, key=lambda name: statuses[name].st_size):
        if (room := room - statuses[name].st_size) < 0:
            left_out.append(f"{name} (its folder holds over {MAX_FOLDER_BYTES:,} bytes)")
            del paths[name], statuses[name]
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
    return SavedSkill(records.with_ancestors(skill), records, document, tuple(left_out))


def _from_format_1(skill: Skill, stamp: str) -> tuple[Skill, Records]:
    records = Records(versions=[stamp.removeprefix("1:")])
    if records.versions != [skill.version] or not _AS_GENERATED.match(skill.document):
        return skill, records
    files = {DOCUMENT: skill.document.encode(), **skill.all_files}
    records.written = {path: digest(data) for path, data in files.items()}
    return replace(skill, document=""), records  # so that it is next written as format 2


def _files_beside(document: Path) -> tuple[dict[str, Path], list[str]]:
    root, paths, left_out = document.parent, {}, []
    # Dotfile managers link each file of a skill to its place in another folder.
    homes = [root.resolve(), *([real.parent] if is_document((real := document.resolve()).name) else [])]
    for folder, children, names in os.walk(root, followlinks=True):
        found = sorted({*names, *children} - _CLUTTER)
        children.clear()
        for path in (Path(folder, name) for name in found if not name.startswith(PREFIX)):
            name = path.relative_to(root).as_posix()
            if path == document:
                continue
            if path.is_symlink() and not any(map(Path(os.path.realpath(path)).is_relative_to, homes)):
                left_out.append(f"{name} (it links to a place outside the skill's folder)")
            elif not os.access(path, os.R_OK):
                left_out.append(f"{name} (it cannot be read)")
            elif path.is_file():
                paths[name] = path
            elif path.is_dir() and not (path.is_symlink() and any(map(path.samefile, path.parents))):
                children.append(path.name)
    return paths, left_out
