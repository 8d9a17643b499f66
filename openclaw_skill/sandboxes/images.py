"""Builds the image of a task that brings a Dockerfile, once for each content of its folder."""

import hashlib
import subprocess
import threading
from pathlib import Path

from openclaw_skill.errors import SandboxError

_BUILD_TIMEOUT = 3600
_building: dict[str, threading.Lock] = {}


def built(engine: str, folder: Path) -> str:
    """The image's name. The build is the task author's code and not a model's, so it has the network."""
    if not (folder / "Dockerfile").is_file():
        raise SandboxError(f"{folder} has no Dockerfile to build an image from")
    tag = f"localhost/openclaw-skill-task:{_digest(folder)}"
    with _building.setdefault(tag, threading.Lock()):
        if subprocess.run([engine, "image", "inspect", tag], capture_output=True).returncode == 0:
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
            reason = (error.stderr or b"").decode(errors="replace").strip().rpartition("\n")[2]
            raise SandboxError(f"{folder / 'Dockerfile'} did not build: {reason or 'timed out'}") from error
    return tag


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
