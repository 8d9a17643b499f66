"""The contract that every sandbox back end meets."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from openclaw_skill.errors import InputError
from openclaw_skill.sandboxes.snapshot import Snapshot

WORKSPACE = "/workspace"
# Outside the workspace, so that skills never overwrite a task's files or enter a snapshot.
SKILLS_DIR = "/tmp/skills"
MB = 2**20

# Paths in the sandbox, each with the host's file, folder or unix socket that appears there, read-only.
Mounts = Mapping[str, str | Path]


def sources(mounts: Mounts | None) -> dict[str, Path]:
    found = {inside: Path(outside).absolute() for inside, outside in (mounts or {}).items()}
    for outside in found.values():
        if not outside.exists():
            raise InputError(f"cannot mount {outside} in the sandbox: it does not exist")
    return found


@dataclass(frozen=True)
class Limits:
    """What one sandbox may use."""

    memory_mb: int = 4096
    processes: int = 512  # threads count too
    workspace_mb: int = 1024
    output_mb: int = 8  # kept of each command's stdout, and again of its stderr

    def admit(self, start: Snapshot | None) -> None:
        if start and len(start.archive) > self.workspace_mb * MB:
            raise InputError(
                f"the workspace holds {len(start.archive) // MB} MB and the limit is {self.workspace_mb} MB; "
                "give the sandbox a larger Limits(workspace_mb=...)"
            )


@dataclass(frozen=True)
class ExecResult:
    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool = False
    truncated: bool = False


class Sandbox(ABC):
    """One isolated machine. Relative paths start at `WORKSPACE`; absolute ones are the sandbox's own.

    A command that fails or times out is an `ExecResult`, and a file that cannot be read or written is
    an `OSError`. Only a sandbox that has itself failed raises `SandboxError`.
    """

    @abstractmethod
    async def exec(
        self, command: str, *, timeout: float = 60, cwd: str = WORKSPACE, env: Mapping[str, str] | None = None
    ) -> ExecResult:
        """Run a bash command."""

    @abstractmethod
    async def read(self, path: str) -> bytes:
        """Return a file's bytes."""

    @abstractmethod
    async def write(self, path: str, data: bytes, *, executable: bool = False) -> None:
        """Create or replace a file, and any folders above it."""

    @abstractmethod
    async def snapshot(self) -> Snapshot:
        """Capture the workspace, with file modes and modification times."""


class SandboxProvider(ABC):
    """Starts sandboxes of one kind. Opening one snapshot several times forks it."""

    network: bool = False
    takes_mounts: ClassVar[bool] = False  # whether `open` can mount this machine's folders and sockets

    @property
    @abstractmethod
    def identity(self) -> object:
        """Every setting that can change a command's result. It is part of each rollout's key."""

    @abstractmethod
    async def check(self) -> None:
        """Raise `FatalError`, saying how to fix it, if this machine cannot give an isolated sandbox."""

    @abstractmethod
    def open(
        self, start: Snapshot | None = None, *, image: str | None = None, mounts: Mounts | None = None
    ) -> AbstractAsyncContextManager[Sandbox]:
        """Start a sandbox whose workspace is `start`. Leaving the block ends all of its processes.

        `image` is a container image's name, or the absolute path of a folder that holds a Dockerfile.
        """

    async def aclose(self) -> None:  # noqa: B027
        """Free whatever outlives single sandboxes."""
