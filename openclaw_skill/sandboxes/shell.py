"""Commands, files and snapshots for any back end that can run a bash script.

All file access happens inside the sandbox, as the sandbox's user. The host never opens a path that
sandboxed code controls, so no symlink, FIFO or race can lead it to a host file.
"""

import errno
import os
import posixpath
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from shlex import quote

from openclaw_skill.errors import SandboxError
from openclaw_skill.sandboxes.base import MB, WORKSPACE, ExecResult, Limits, Sandbox
from openclaw_skill.sandboxes.snapshot import Snapshot

TIMED_OUT = 124  # the exit codes of timeout(1) and of SIGKILL
KILLED = 137
_FILE_TIMEOUT = 300
_FLOOD = 64 * MB
_ENVIRONMENT = {"LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0"}
_ERRNO = {os.strerror(number): number for number in errno.errorcode}

# The POSIX format keeps fractions of a second. Without owners and access times, equal trees give equal bytes.
_PACK = f"""
cd {WORKSPACE} || {{ mkdir -p {WORKSPACE}; chmod u+rx {WORKSPACE}; cd {WORKSPACE}; }} || exit 2
shopt -s dotglob nullglob
exec tar --create --file=- --blocking-factor=128 --sort=name --format=posix --owner=0 --group=0 \\
    --numeric-owner --pax-option=exthdr.name=%d/PaxHeaders/%f,delete=atime,delete=ctime -T /dev/null -- *
"""
_UNPACK = f"exec tar --extract --file=- --record-size=64K --same-permissions --no-same-owner -C {WORKSPACE}"


@dataclass
class Capture:
    """The start of a stream, up to a limit."""

    limit: int
    seen: int = 0
    truncated: bool = False
    chunks: list[bytes] = field(default_factory=list)

    def add(self, chunk: bytes) -> None:
        if self.seen < self.limit:
            self.chunks.append(chunk[: self.limit - self.seen])
        self.seen += len(chunk)
        self.truncated = self.seen > self.limit

    @property
    def flooded(self) -> bool:
        """So far past the limit that the command is stopped rather than read to its end."""
        return self.seen > self.limit + _FLOOD

    def __bytes__(self) -> bytes:
        return b"".join(self.chunks)

    def __str__(self) -> str:
        return bytes(self).decode(errors="replace")


@dataclass
class ShellJob:
    """A script to run, and what it has printed so far."""

    script: str
    stdin: bytes
    timeout: float
    stdout: Capture
    stderr: Capture

    @property
    def flooded(self) -> bool:
        return self.stdout.flooded or self.stderr.flooded

    @property
    def complaint(self) -> str:
        return str(self.stderr).strip().partition("\n")[0] or "no reason was given"


class ShellSandbox(Sandbox):
    limits: Limits
    # Shell text that runs before each of the agent's commands, but not before file transfers.
    prelude = ""

    @abstractmethod
    async def run(self, job: ShellJob) -> int | None:
        """Return the script's exit code, or None if it ran out of time.

        Time running out, a flood of output and cancellation all kill the script's process group.
        """

    async def exec(
        self, command: str, *, timeout: float = 60, cwd: str = WORKSPACE, env: Mapping[str, str] | None = None
    ) -> ExecResult:
        variables = " ".join(
            quote(f"{name}={text}") for name, text in {**_ENVIRONMENT, **(env or {})}.items()
        )
        script = (
            f"{self.prelude}cd {quote(posixpath.join(WORKSPACE, cwd))} && export -- {variables} && "
            f'exec -a bash "$BASH" -c -- {quote(command)}'
        )
        if "\0" in script:
            return ExecResult(2, "", "bash: a command cannot contain a NUL character\n")
        job = self._job(script, timeout=timeout)
        code = await self.run(job)
        return ExecResult(
            TIMED_OUT if code is None else code,
            str(job.stdout),
            str(job.stderr),
            timed_out=code is None,
            truncated=job.stdout.truncated or job.stderr.truncated,
        )

    async def read(self, path: str) -> bytes:
        return await self._on_file(path, 'exec cat "$path"')

    async def write(self, path: str, data: bytes, *, executable: bool = False) -> None:
        script = '{ [ -d "${path%/*}/" ] || mkdir -p "${path%/*}"; } && cat > "$path"'
        await self._on_file(path, script + (' && chmod +x "$path"' if executable else ""), data)

    async def snapshot(self) -> Snapshot:
        # The second try is for files that their owner has made unreadable.
        for script in (_PACK, f"chmod -R u+rX {WORKSPACE}; {_PACK}"):
            job = self._job(script, keep_mb=self.limits.workspace_mb)
            code = await self.run(job)
            if job.stdout.truncated:
                raise SandboxError(f"the workspace is larger than its limit of {self.limits.workspace_mb} MB")
            if code in (0, 1) and job.stdout.seen:  # 1: a background process changed a file meanwhile
                return Snapshot(bytes(job.stdout))
        raise SandboxError(f"the workspace could not be captured: {job.complaint}")

    async def restore(self, start: Snapshot | None) -> None:
        if start is not None and await self.run(job := self._job(_UNPACK, start.archive)) != 0:
            raise SandboxError(f"the workspace could not be set up: {job.complaint}")

    def _job(
        self, script: str, stdin: bytes = b"", timeout: float = _FILE_TIMEOUT, keep_mb: int = 0
    ) -> ShellJob:
        output = self.limits.output_mb * MB
        script = script.encode(errors="replace").decode()  # models do emit lone surrogates
        return ShellJob(script, stdin, timeout, Capture(keep_mb * MB or output), Capture(output))

    async def _on_file(self, path: str, script: str, stdin: bytes = b"") -> bytes:
        if "\0" in path:
            raise OSError(errno.EINVAL, "A path cannot contain a NUL character", path)
        guard = (
            f"export LC_ALL=C; path={quote(posixpath.join(WORKSPACE, path))}; "
            '[[ -e $path && ! -f $path && ! -d $path ]] && { echo "Not a regular file" >&2; exit 1; }; '
        )
        job = self._job(guard + script, stdin, keep_mb=self.limits.workspace_mb)
        code = await self.run(job)
        if job.stdout.truncated:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), path)
        if code is None:
            raise SandboxError(f"the sandbox did not transfer {path} within {_FILE_TIMEOUT} s")
        if code:
            reason = job.complaint.rpartition(": ")[2]
            raise OSError(_ERRNO.get(reason, errno.EIO), reason, path)
        return bytes(job.stdout)
