"""What a Harbor task's Dockerfile says about its workspace, and whether it needs building at all."""

import json
import posixpath
import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from string import Template

from openclaw_skill.tasks.suites.files import copy_of, read_text

_STOCK_IMAGE = re.compile(r"(docker\.io/)?(library/)?(ubuntu|debian|python)(:\S+)?")
_HEREDOC = re.compile(r"""(?<!<)<<-?["']?(\w+)["']?.*\n(?s:.*?)^\t*\1$""", re.MULTILINE)


@dataclass
class Dockerfile:
    workdir: str = "/"
    # It only copies files into the working folder of a stock image, so any sandbox can stand in for it.
    plain: bool = True
    files: dict[str, bytes] = field(default_factory=dict)  # by path in the working folder


def read_dockerfile(path: Path, left_out: Collection[Path] = ()) -> Dockerfile:
    """What lies under `left_out` is not among the files, and copying it needs no build."""
    found = Dockerfile()
    copied: dict[str, bytes] = {}
    variables: dict[str, str] = {}
    workdirs: dict[str, str] = {}  # where each named stage of the build has got to
    stage = ""
    folders: set[str] = set()
    for keyword, argument in _instructions(read_text(path)):
        match keyword.upper():
            case "FROM":
                workdirs[stage] = found.workdir
                base, *naming = [word for word in argument.split() if not word.startswith("--")] or ["-"]
                found.workdir, stage = workdirs.get(base, "/"), "".join(naming[1:])
                found.plain &= bool(_STOCK_IMAGE.fullmatch(argument))
            case "WORKDIR":
                folder = Template(argument.strip("\"'")).safe_substitute(variables)
                found.workdir = posixpath.normpath(posixpath.join(found.workdir, folder))
                folders.add(f"{found.workdir}/")
            case "ENV" | "ARG":
                variables |= _assignments(Template(argument).safe_substitute(variables))
                found.plain = False
            case "COPY" if found.plain:
                files = _copy(argument, path.parent, found.workdir, {*folders, *copied}, left_out)
                copied, found.plain = copied | (files or {}), files is not None
            case "LABEL" | "CMD" | "EXPOSE":
                pass
            case _:
                found.plain = False
    found.plain &= all(name.startswith(f"{found.workdir}/") for name in copied)
    found.plain &= not (path.parent / ".dockerignore").exists()
    if found.plain:
        found.files = {posixpath.relpath(name, found.workdir): data for name, data in copied.items()}
    return found


def _instructions(text: str) -> list[tuple[str, str]]:
    """A script that is written out in place is dropped, or its `from x import y` would start a new stage."""
    joined = re.sub(r"\\[ \t]*\n", " ", re.sub(r"(?m)^[ \t]*#.*\n?", "", text))
    return re.findall(r"(?m)^[ \t]*(\w+)[ \t]+(.*\S)", _HEREDOC.sub("<<", joined))


def _assignments(argument: str) -> dict[str, str]:
    with suppress(ValueError):
        name, *rest = words = shlex.split(argument)
        if "=" in name:
            return dict(word.split("=", 1) for word in words)
        return {name: " ".join(rest)} if rest else {}
    return {}


def _copy(
    argument: str, context: Path, workdir: str, existing: Collection[str], left_out: Collection[Path]
) -> dict[str, bytes] | None:
    """The files by absolute path. None for options, wildcards and all else that only a build can do."""
    try:
        *sources, dest = map(str, json.loads(argument)) if argument.startswith("[") else shlex.split(argument)
    except ValueError:
        return None
    target = posixpath.normpath(posixpath.join(workdir, dest))
    into_folder = dest.endswith(("/", ".")) or any(name.startswith(f"{target}/") for name in existing)
    files: dict[str, bytes] = {}
    for source in (context / name.lstrip("/") for name in sources):
        inside = [file for file in (source, *source.rglob("*")) if file.is_file()]
        kept = [file for file in inside if not any(map(file.is_relative_to, left_out))]
        if "$" in dest or not inside or any(file.stat().st_mode & 0o100 for file in kept):
            return None
        place = posixpath.join(target, source.name) if into_folder and source.is_file() else target
        for file in kept:
            files |= copy_of(file, str(PurePosixPath(place, file.relative_to(source))), context)
    return files if sources else None
