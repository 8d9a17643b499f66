"""What a Harbor task's Dockerfile says about its workspace, and whether it needs building at all."""

import json
import posixpath
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from openclaw_skill.tasks.suites.files import copy_of, read_text

_STOCK_IMAGE = re.compile(r"(docker\.io/)?(library/)?(ubuntu|debian|python)(:\S+)?")


@dataclass
class Dockerfile:
    workdir: str = "/"
    # It only copies files into the working folder of a stock image, so any sandbox can stand in for it.
    plain: bool = True
    files: dict[str, bytes] = field(default_factory=dict)  # by path in the working folder


def read_dockerfile(path: Path) -> Dockerfile:
    found = Dockerfile()
    copied: dict[str, bytes] = {}
    lines = re.sub(r"(?m)^\s*#.*\n?", "", read_text(path)).replace("\\\n", " ")
    for keyword, argument in re.findall(r"(?m)^\s*(\w+)\s+(.*\S)", lines):
        match keyword.upper():
            case "FROM":
                found.workdir, found.plain = "/", found.plain and bool(_STOCK_IMAGE.fullmatch(argument))
            case "WORKDIR":
                found.workdir = posixpath.normpath(posixpath.join(found.workdir, argument.strip("\"'")))
            case "COPY" if found.plain and (files := _copy(argument, path.parent, found.workdir)):
                copied |= files
            case "LABEL" | "CMD" | "EXPOSE":
                pass
            case _:
                found.plain = False
    found.plain &= all(name.startswith(f"{found.workdir}/") for name in copied)
    found.plain &= not (path.parent / ".dockerignore").exists()
    if found.plain:
        found.files = {posixpath.relpath(name, found.workdir): data for name, data in copied.items()}
    return found


def _copy(argument: str, context: Path, workdir: str) -> dict[str, bytes]:
    """The files by absolute path. Empty for options, wildcards and all else that only a build can do."""
    try:
        *sources, dest = json.loads(argument) if argument.startswith("[") else shlex.split(argument)
    except ValueError:
        return {}
    files: dict[str, bytes] = {}
    for source in (context / name for name in sources):
        if not source.exists() or any(
            f.is_file() and f.stat().st_mode & 0o100 for f in (source, *source.rglob("*"))
        ):
            return {}
        target = posixpath.normpath(posixpath.join(workdir, dest))
        if source.is_file() and (dest.endswith(("/", ".")) or target == workdir):
            target = posixpath.join(target, source.name)
        files |= copy_of(source, target, context)
    return files
