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
        _refuse_repeated_names(self)
        for skill in self:
            render_skill(skill)
            target = root / skill.name
            if not overwrite and os.path.lexists(target) and not is_unchanged_export(target):
                raise InputError(f"{target} exists and was written or changed by hand: choose another folder")
        try:
            root.mkdir(parents=True, exist_ok=True)
            for skill in self:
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
    skills = SkillSet(map(read_skill, [path] if path.is_file() else skill_folders(path)))
    if not skills and any(not entry.name.startswith(".") for entry in path.iterdir()):
        raise InputError(f"{path} holds no SKILL.md")
    _refuse_repeated_names(skills)
    return skills


def skill_folders(root: Path) -> Iterator[Path]:
    """Every skill's folder at or below `root`."""
    for folder, children, names in os.walk(root, followlinks=True):
        children[:] = sorted(name for name in children if not name.startswith("."))
        if "SKILL.md" in names:
            children.clear()
            yield Path(folder)


def read_skill(path: Path) -> Skill:
    """Read a skill's folder. A file not named SKILL.md is read without its neighbours."""
    skill = _read_stamped(path)
    return replace(skill, metadata={k: v for k, v in skill.metadata.items() if k != _STAMP})


def is_unchanged_export(folder: Path) -> bool:
    """Whether `SkillSet.save` wrote this folder and it is still as written."""
    if folder.is_symlink() or any(path.name in _UNREAD_WORK for path in folder.rglob("*")):
        return False
    try:
        return _read_stamped(folder).metadata.get(_STAMP) == _stamp(read_skill(folder))
    except InputError:
        return False


def _stamp(skill: Skill) -> str:
    return f"{FORMAT}:{skill.version}"


def _read_stamped(path: Path) -> Skill:
    document = path / "SKILL.md" if path.is_dir() else path
    try:
        if document.stat().st_size > MAX_BYTES:
            raise InputError(f"it is over {MAX_BYTES:,} bytes")
        skill = parse_skill(document.read_text(encoding="utf-8-sig"))
        return _with_files(skill, document.parent) if document.name == "SKILL.md" else skill
    except UnicodeDecodeError:
        raise InputError(f"cannot read {document}: save it as UTF-8") from None
    except (InputError, OSError) as error:
        raise InputError(f"cannot read {document}: {error}") from None


def _with_files(skill: Skill, root: Path) -> Skill:
    paths: dict[str, Path] = {}
    for folder, children, names in os.walk(root):
        children[:] = sorted(set(children) - _CLUTTER)
        for path in (Path(folder, name) for name in sorted({*names, *children} - _CLUTTER)):
            if path == root / "SKILL.md":
                continue
            if path.is_symlink() and not path.resolve().is_relative_to(root.resolve()):
                raise InputError(f"{path} links to a place outside the skill's folder")
            if path.is_file():
                paths[path.relative_to(root).as_posix()] = path
    if sum(path.stat().st_size for path in paths.values()) > MAX_FOLDER_BYTES:
        raise InputError(f"its folder holds over {MAX_FOLDER_BYTES:,} bytes")
    return replace(
        skill,
        files={name: path.read_bytes() for name, path in paths.items()},
        executable=frozenset(name for name, path in paths.items() if path.stat().st_mode & 0o100),
    )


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


def _refuse_repeated_names(skills: SkillSet) -> None:
    for name, count in Counter(skill.name for skill in skills).items():
        if count > 1:
            raise InputError(f"{count} skills are named {name}")
