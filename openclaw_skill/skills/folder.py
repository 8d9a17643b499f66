"""Skills on disk: flat `<root>/<name>/SKILL.md` folders."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.skills.markdown import MAX_BYTES, parse_skill, render_skill
from openclaw_skill.skills.skill import Skill

MAX_FOLDER_BYTES = 100_000_000
FORMAT = 1
LIBRARY_FILE = "library.db"
# "<format>:<version>". It tells a folder that we wrote, and nobody changed, from somebody's own work.
_STAMP = "openclaw-skill"
_UNREAD_WORK = {".git", ".venv", "node_modules"}
_CLUTTER = {"__pycache__", ".DS_Store", *_UNREAD_WORK}


class SkillSet(tuple[Skill, ...]):
    """Skills in the order in which an agent sees them."""

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write one folder per skill. Refuses, before writing any, to replace what a person wrote."""
        root = Path(folder).expanduser()
        refuse_repeated_names(self)
        due = []
        for skill in self:
            render_skill(skill)
            there = _unchanged_export(target := root / skill.name)
            if not (there or overwrite) and os.path.lexists(target):
                raise InputError(f"{target} exists and was written or changed by hand: choose another folder")
            if there != skill:
                due.append(skill)
        try:
            root.mkdir(parents=True, exist_ok=True)
            for skill in due:
                _write_skill(skill, root)
        except OSError as error:
            raise InputError(f"cannot save skills in {root}: {error}") from None
        return root


SkillsLike = str | Path | Skill | Iterable[Skill] | None


def load_skills(source: SkillsLike) -> SkillSet:
    """Read a SKILL.md file, a skill's folder, a folder of skills or a library. Skills pass through."""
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
        from openclaw_skill.skills.library import Library  # which is built on this module

        return Library(path).skills()
    skills = SkillSet([read_skill(path)]) if path.is_file() else read_skills(path)
    if not skills and any(not entry.name.startswith(".") for entry in path.iterdir()):
        raise InputError(f"{path} holds no SKILL.md")
    refuse_repeated_names(skills, f" in {path}")
    return skills


def read_skills(root: Path) -> SkillSet:
    return SkillSet(read_skill(document) for _, document in walk_skills(root) if document)


def walk_skills(root: Path) -> Iterator[tuple[Path, Path | None]]:
    """Each folder at or below `root`, with its SKILL.md if it is a skill's. Those are not entered."""
    seen = set()  # links can lead in a circle
    for place, children, names in os.walk(root, followlinks=True):
        folder, real = Path(place), os.path.realpath(place)
        document = min(filter(is_document, names), default=None)
        is_entered = real not in seen and not document
        children[:] = sorted(name for name in children if is_entered and not name.startswith("."))
        if real not in seen:
            seen.add(real)
            yield folder, folder / document if document else None


def is_document(name: str) -> bool:
    """On macOS and Windows `skill.md` works as well, so people save it that way."""
    return name.lower() == "skill.md"


def read_skill(path: Path) -> Skill:
    """Read a skill's folder. A file not named SKILL.md is read without its neighbours."""
    return _read_stamped(path)[0]


def is_unchanged_export(folder: Path) -> bool:
    """Whether `SkillSet.save` wrote this folder and it is still as written."""
    return _unchanged_export(folder) is not None


def _unchanged_export(folder: Path) -> Skill | None:
    if folder.is_symlink() or any(path.name in _UNREAD_WORK for path in folder.rglob("*")):
        return None
    try:
        skill, stamp = _read_stamped(folder)
    except InputError:
        return None
    return skill if stamp == _stamp(skill) else None


def _stamp(skill: Skill) -> str:
    return f"{FORMAT}:{skill.version}"


def _read_stamped(path: Path) -> tuple[Skill, str | None]:
    document = path / "SKILL.md" if path.is_dir() else path
    try:
        if document.stat().st_size > MAX_BYTES:
            raise InputError(f"it is over {MAX_BYTES:,} bytes")
        skill = parse_skill(document.read_text(encoding="utf-8-sig"))
        paths = _files_beside(document) if is_document(document.name) else {}
        if sum(path.stat().st_size for path in paths.values()) > MAX_FOLDER_BYTES:
            raise InputError(f"its folder holds over {MAX_FOLDER_BYTES:,} bytes")
        whole = replace(
            skill,
            files={name: path.read_bytes() for name, path in paths.items()},
            executable=frozenset(name for name, path in paths.items() if path.stat().st_mode & 0o100),
            metadata={key: value for key, value in skill.metadata.items() if key != _STAMP},
        )
    except UnicodeDecodeError:
        raise InputError(f"cannot read {document}: save it as UTF-8") from None
    except (InputError, OSError) as error:
        raise InputError(f"cannot read {document}: {error}") from None
    return whole, skill.metadata.get(_STAMP)


def _files_beside(document: Path) -> dict[str, Path]:
    root, paths = document.parent, {}
    for folder, children, names in os.walk(root, followlinks=True):
        entries = [Path(folder, name) for name in sorted({*names, *children} - _CLUTTER)]
        children.clear()
        for path in entries:
            if path.is_symlink() and not path.resolve().is_relative_to(root.resolve()):
                raise InputError(f"{path} links to a place outside the skill's folder")
            if path.is_file() and path != document:
                paths[path.relative_to(root).as_posix()] = path
            elif path.is_dir() and not (path.is_symlink() and any(map(path.samefile, path.parents))):
                children.append(path.name)
    return paths


def _write_skill(skill: Skill, root: Path) -> None:
    stamped = replace(skill, metadata={**skill.metadata, _STAMP: _stamp(skill)})
    # Built aside and renamed into place, so that a running agent never reads half a skill.
    with tempfile.TemporaryDirectory(dir=root, prefix=".") as scratch:
        draft = Path(scratch, "new")
        for name, data in {"SKILL.md": render_skill(stamped).encode(), **skill.files}.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(data)
            (draft / name).chmod(0o755 if name in skill.executable else 0o644)
        if os.path.lexists(root / skill.name):
            (root / skill.name).rename(Path(scratch, "old"))
        draft.rename(root / skill.name)


def refuse_repeated_names(skills: Iterable[Skill], where: str = "") -> None:
    for name, count in Counter(skill.name for skill in skills).items():
        if count > 1:
            raise InputError(f"{count} skills{where} are named {name}")
