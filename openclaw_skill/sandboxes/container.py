"""Sandboxes as Docker or Podman containers."""

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Literal, TypeVar
from uuid import uuid4

from openclaw_skill.errors import FatalError, SandboxError
from openclaw_skill.sandboxes.base import WORKSPACE, Limits, Mounts, Sandbox, SandboxProvider, sources
from openclaw_skill.sandboxes.images import built, pull_once, why_failed
from openclaw_skill.sandboxes.remote import RemoteSandbox
from openclaw_skill.sandboxes.snapshot import Snapshot

T = TypeVar("T")
Engine = Literal["docker", "podman"]

DEFAULT_IMAGE = "python:3.12"
_START_TIMEOUT = 1200  # it may include pulling the image
_STOP_TIMEOUT = 60
_READY = b"sandbox-ready\n"
# The container lives as long as its standard input, so it also goes when the host process is killed.
_INIT = f"mkdir -p {WORKSPACE} && echo {_READY.decode().strip()} && while read -r; do :; done"


class ContainerSandbox(RemoteSandbox):
    def __init__(self, engine: str, name: str, limits: Limits) -> None:
        self.limits = limits
        self.prelude = f"ulimit -c 0 -f {limits.workspace_mb * 1024}; "
        self._command = [engine, "exec", "--interactive", name, "bash", "-c"]

    async def send(self, script: str, stdin: bytes, timeout: float) -> bytes:
        try:
            return (await _call([*self._command, script], timeout, stdin)).stdout
        except subprocess.TimeoutExpired as error:
            raise SandboxError("the container stopped answering") from error


@dataclass
class ContainerProvider(SandboxProvider):
    """Commands run as the container's root. The image needs bash, GNU tar and coreutils."""

    # Elsewhere a virtual machine lies between, which sockets cannot cross.
    takes_mounts = sys.platform == "linux"

    engine: Engine
    image: str = DEFAULT_IMAGE
    network: bool = False
    limits: Limits = field(default_factory=Limits)

    @property
    def identity(self) -> object:
        return ["container", self.image, self.network, asdict(self.limits)]

    async def check(self) -> None:
        try:
            if self.image == DEFAULT_IMAGE:  # large, known to fit, and not needed if tasks bring their own
                await _in_thread(partial(_reach, self._program()))
            else:
                async with self.open(Snapshot.of({"probe": ""})) as sandbox:
                    await sandbox.snapshot()
        except SandboxError as error:
            other = ", or install bubblewrap for the local sandbox" if sys.platform == "linux" else ""
            raise FatalError(
                f"{error}. Check that {self.engine} is running and that the image has bash and GNU tar{other}"
            ) from error

    @asynccontextmanager
    async def open(
        self, start: Snapshot | None = None, *, image: str | None = None, mounts: Mounts | None = None
    ) -> AsyncIterator[Sandbox]:
        self.limits.admit(start)
        engine, name, image = self._program(), f"openclaw-skill-{uuid4().hex[:16]}", image or self.image
        if Path(image).is_absolute():
            image = await _in_thread(partial(built, engine, Path(image)))
        else:
            await _in_thread(partial(pull_once, engine, image))
        # `--` keeps a task file's image name from being read as an option.
        process = subprocess.Popen(
            [engine, "run", "--name", name, *self._options(mounts), "--", image, "-c", _INIT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C is for the host, which then closes its sandboxes in order
        )
        started = False
        try:
            try:
                async with asyncio.timeout(_START_TIMEOUT):
                    problem = await _in_thread(partial(_await_ready, process))
            except TimeoutError:
                problem = f"no answer in {_START_TIMEOUT} s"
            if problem is not None:
                raise SandboxError(f"{self.engine} did not start {image}: {problem}")
            started = True
            sandbox = ContainerSandbox(engine, name, self.limits)
            await sandbox.restore(start)
            yield sandbox
        finally:
            await _in_thread(partial(_stop, process, engine, name, _STOP_TIMEOUT if started else 2))

    def _program(self) -> str:
        if not (engine := shutil.which(self.engine)):
            raise FatalError(f"{self.engine} is not installed, or not on PATH")
        return engine

    def _options(self, mounts: Mounts | None) -> list[str]:
        options = ["--rm", "--interactive", "--log-driver=none", "--entrypoint=bash", "--user=0"]
        options += ["--security-opt=no-new-privileges", "--hostname=sandbox"]
        options += [f"--memory={self.limits.memory_mb}m", f"--memory-swap={self.limits.memory_mb}m"]
        options.append(f"--pids-limit={self.limits.processes}")
        if not self.network:
            options.append("--network=none")
        if self.engine == "podman":
            options.append("--http-proxy=false")  # it would copy the host's proxy settings, passwords and all
        if sys.platform == "linux":
            import resource

            # The engines' defaults are more than a restricted host may grant, and then nothing starts.
            for limit, kind in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)):
                hard = resource.getrlimit(kind)[1]
                most = 16384 if hard == resource.RLIM_INFINITY else min(hard, 16384)
                options.append(f"--ulimit={limit}={most}:{most}")
        return options + [f"--volume={outside}:{inside}:ro" for inside, outside in sources(mounts).items()]


def _reach(engine: str) -> None:
    try:
        subprocess.run([engine, "ps", "--quiet"], capture_output=True, check=True, timeout=_STOP_TIMEOUT)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        raise SandboxError(f"{engine} does not answer: {why_failed(error)}") from error


def _await_ready(process: subprocess.Popen[bytes]) -> str | None:
    """None once the container runs, or else the engine's last words."""
    assert process.stdout is not None
    said = []
    for line in process.stdout:
        if line.endswith(_READY):
            return None
        if line.strip() and b"--help" not in line:
            said.append(line.decode(errors="replace").strip())
    return said[-1] if said else "no reason was given"


def _stop(process: subprocess.Popen[bytes], engine: str, name: str, patience: float) -> None:
    assert process.stdin is not None
    with process:
        process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(patience)
        if process.returncode != 0:
            process.kill()
            with suppress(subprocess.TimeoutExpired):
                subprocess.run([engine, "rm", "--force", name], capture_output=True, timeout=_STOP_TIMEOUT)


async def _call(command: list[str], timeout: float, stdin: bytes) -> subprocess.CompletedProcess[bytes]:
    return await _in_thread(
        lambda: subprocess.run(command, input=stdin, capture_output=True, timeout=timeout)
    )


async def _in_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads(os.getpid()), work)


@cache
def _threads(_host_pid: int) -> ThreadPoolExecutor:
    """A thread for each running command. Asyncio's subprocesses do not work in a notebook on Windows."""
    return ThreadPoolExecutor(2048, "container")
