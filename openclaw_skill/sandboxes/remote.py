"""Jobs on a back end that offers only "run this to its end and give me its output": containers and E2B."""

import asyncio
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from shlex import join
from uuid import uuid4

from openclaw_skill.errors import SandboxError
from openclaw_skill.sandboxes.shell import KILLED, ShellJob, ShellSandbox

# The sandbox itself keeps the time limit, so a reply this much later means that it is dead and not slow.
_GRACE = 120
_SUPERVISOR = Path(__file__).with_name("supervise.sh").read_text()


class RemoteSandbox(ShellSandbox):
    @abstractmethod
    async def send(self, script: str, stdin: bytes, timeout: float) -> bytes:
        """Return what a bash script printed, whatever its exit code. `SandboxError` if it cannot run."""

    async def run(self, job: ShellJob) -> int | None:
        mark = f"end-{uuid4().hex}"
        folder = f"/var/tmp/.jobs/{uuid4().hex}"
        room = [str(capture.limit // 1024 + 1) for capture in (job.stdout, job.stderr)]
        command = join(
            ["bash", "-c", _SUPERVISOR, "bash", folder, f"{max(job.timeout, 0.001):f}", *room, mark]
        )
        try:
            reply = await self.send(command, job.script.encode() + b"\0" + job.stdin, job.timeout + _GRACE)
        except asyncio.CancelledError:
            with suppress(SandboxError):
                stop = f'mkdir -p {folder}; : >{folder}/cancelled; kill -KILL -- "-$(cat {folder}/group)"'
                await self.send(stop, b"", 30)
            raise
        parts = reply.split(mark.upper().encode())
        if len(parts) != 5:
            # A command such as `pkill bash` takes the supervisor with it, and that is the agent's doing.
            if len(parts) == 1 or await self.send("echo alive", b"", _GRACE) != b"alive\n":
                raise SandboxError("the sandbox died while a command was running")
            return KILLED
        for capture, stream in zip((job.stdout, job.stderr), parts[2:4], strict=True):
            output, whole, _ = stream.partition(mark.encode())
            capture.add(output)
            capture.truncated |= not whole
        return None if parts[1] == b"late" else int(parts[1])
