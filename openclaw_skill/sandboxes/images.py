"""Gets each image once, however many rollouts start together: by pulling it, or from a Dockerfile."""

import hashlib
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from openclaw_skill.errors import SandboxError

_BUILD_TIMEOUT = 3600
_PULL_TIMEOUT = 1200
_getting: dict[str, threading.Lock] = {}
_pulled: set[tuple[str, str]] = set()


def pull_once(engine: str, name: str) -> None:
    """A failure is left for the container's start, which tries again and reports it."""
    with _getting.setdefault(name, threading.Lock()):
        if (engine, name) not in _pulled and not _is_present(engine, name):
            with suppress(subprocess.TimeoutExpired):
                subprocess.run([engine, "pull", "--", name], capture_output=True, timeout=_PULL_TIMEOUT)
        _pulled.add((engine, name))


def built(engine: str, folder: Path) -> str:
    """The image's name. The build is the task author's code and not a model's, so it has the network."""
    if not (folder / "Dockerfile").is_file():
        raise SandboxError(f"{folder} has no Dockerfile to build an image from")
    tag = f"localhost/openclaw-skill-task:{_digest(folder)}"
    with _getting.setdefault(tag, threading.Lock()):
        if _is_present(engine, tag):
            return tag
        command = [
            engine,
            "build",
            "--force-rm",
            "--tag",
            tag,
            "--file",
            str(folder / "Dockerfile"),
            str(folder),
        ]
        try:
            subprocess.run(command, capture_output=True, check=True, timeout=_BUILD_TIMEOUT)
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            raise SandboxError(f"{folder / 'Dockerfile'} did not build: {why_failed(error)}") from error
    return tag


def why_failed(error: subprocess.CalledProcessError | subprocess.TimeoutExpired) -> str:
    return (error.stderr or b"").decode(errors="replace").strip().rpartition("\n")[2] or "timed out"


def _is_present(engine: str, name: str) -> bool:
    return subprocess.run([engine, "image", "inspect", "--", name], capture_output=True).returncode == 0


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        digest.update(repr((path.relative_to(folder).as_posix(), path.lstat().st_mode)).encode())
        if path.is_symlink():
            digest.update(bytes(path.readlink()))
        elif path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]
