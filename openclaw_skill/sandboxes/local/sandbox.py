"""One running local sandbox. Each job talks to it through four FIFOs of its own."""

import asyncio
import itertools
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress

from openclaw_skill.errors import SandboxError
from openclaw_skill.sandboxes.base import MB, Limits
from openclaw_skill.sandboxes.local import layout, warden
from openclaw_skill.sandboxes.local.launch import Init
from openclaw_skill.sandboxes.shell import KILLED, ShellJob, ShellSandbox

_PICKUP_TIMEOUT = 60


class LocalSandbox(ShellSandbox):
    """Nothing here belongs to an event loop, so any thread's loop may call it."""

    def __init__(self, init: Init, limits: Limits) -> None:
        self.limits = limits
        # The warden keeps the memory limit, and -d only stops the wildest requests: Node and Java reserve
        # several times what they use.
        self.prelude = f"ulimit -c 0 -d {4 * limits.memory_mb * 1024} -u {limits.processes} 2>/dev/null; "
        self._init = init
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._closed = False
        self._background: list[int] = []  # output that a background process still holds open
        self._control = os.open(f"/proc/{init.pid}/root{layout.CONTROL}", os.O_DIRECTORY)
        warden.watch(self._tend)

    async def close(self) -> None:
        warden.forget(self._tend)
        with self._lock:
            self._closed = True
            for descriptor in (self._control, *self._background):
                os.close(descriptor)
        await self._init.stop()

    async def run(self, job: ShellJob) -> int | None:
        name = str(next(self._numbers))
        with ExitStack() as cleanup:
            try:
                pipes = self._connect(name, cleanup)
            except OSError as error:
                raise SandboxError(f"the sandbox is no longer running: {error.strerror}") from error
            if len(job.stdin) > MB:
                _widen(pipes[0])
            return await self._follow(job, *pipes)

    def _connect(self, name: str, cleanup: ExitStack) -> list[int]:
        """Make a job's FIFOs and ask for it to be started. Returns them, with a line to the sandbox last."""
        pipes = []
        with self._lock:
            if self._closed:
                raise SandboxError("the sandbox is closed")
            control = os.dup(self._control)
            cleanup.callback(os.close, control)
            for end in ("in", "out", "err", "status"):
                path = f"{name}.{end}"
                os.mkfifo(path, 0o600, dir_fd=control)
                cleanup.callback(_unlink, path, control)
                access = os.O_RDWR if end == "in" else os.O_RDONLY
                pipes.append(os.open(path, access | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=control))
                cleanup.callback(os.close, pipes[-1])
                os.fchmod(pipes[-1], 0o666)
            pipes.append(os.dup(self._init.socket.fileno()))
            cleanup.callback(os.close, pipes[-1])
            os.write(pipes[-1], f"run {layout.CONTROL}/{name}\n".encode())
        return pipes

    async def _follow(
        self, job: ShellJob, stdin: int, stdout: int, stderr: int, status: int, line: int
    ) -> int | None:
        loop = asyncio.get_running_loop()
        started, ended = asyncio.Event(), asyncio.Event()
        said = bytearray()  # the job's process group, then its exit code
        unsent = [memoryview(job.script.encode() + b"\0"), memoryview(job.stdin)]
        outputs = {stdout: job.stdout, stderr: job.stderr}
        died = False

        def feed() -> None:
            with suppress(BlockingIOError):
                while unsent:
                    unsent[0] = unsent[0][os.write(stdin, unsent[0]) :]
                    if not unsent[0]:
                        del unsent[0]
                loop.remove_writer(stdin)
                os.dup2(status, stdin, inheritable=False)  # closes the FIFO, but keeps its number ours

        def collect(pipe: int) -> None:
            if not _read(pipe, outputs[pipe].add):
                loop.remove_reader(pipe)
                del outputs[pipe]
            if job.flooded:
                ended.set()

        def listen() -> None:
            if not _read(status, said.extend) or len(said.split()) > 1:
                loop.remove_reader(status)
                ended.set()
            started.set()

        def mourn() -> None:
            nonlocal died
            died = True
            started.set()
            ended.set()

        loop.add_reader(status, listen)
        loop.add_reader(line, mourn)
        try:
            if not await _within(_PICKUP_TIMEOUT, started):
                raise SandboxError("the sandbox stopped answering")
            loop.add_writer(stdin, feed)
            for pipe in outputs:
                loop.add_reader(pipe, collect, pipe)
            in_time = await _within(job.timeout, ended)
            words = said.split()
            if len(words) > 1 and words[1].isdigit():
                return int(words[1])
            if died or warden.is_dying(self._init.pid):
                raise SandboxError("the sandbox died while a command was running")
            return KILLED if in_time else None
        finally:
            loop.remove_writer(stdin)
            for pipe in (stdout, stderr, status, line):
                loop.remove_reader(pipe)
            if len(words := said.split()) == 1 and words[0].isdigit():
                with suppress(OSError):
                    os.write(line, b"kill -%s\n" % words[0])
            for pipe, capture in outputs.items():
                # One read empties a pipe, and a second tells whether anything still writes to it.
                if _read(pipe, capture.add, 16 * MB) and _read(pipe, capture.add):
                    with self._lock:
                        if not self._closed:
                            self._background.append(os.dup(pipe))

    def _tend(self) -> None:
        with self._lock:
            if self._closed:
                return
            for pipe in self._background.copy():
                if not _read(pipe, len):
                    self._background.remove(pipe)
                    os.close(pipe)
        reading = warden.read_memory(self._init.pid, self.limits.memory_mb * MB)
        for order in (*(f"kill {process}" for process in reading.excess), f"segments {reading.room}"):
            with self._lock, suppress(OSError):
                if not self._closed:
                    self._init.socket.send(f"{order}\n".encode())


def _read(pipe: int, sink: Callable[[bytes], object], most: int = 2**16) -> bool:
    """Pass on what is waiting in a pipe, and return whether the pipe is still open."""
    try:
        chunk = os.read(pipe, most)
    except BlockingIOError:
        return True
    sink(chunk)
    return bool(chunk)


def _widen(pipe: int) -> None:
    """Fewer turns between the host and tar."""
    import fcntl  # absent on Windows, where this module is imported but never used

    with suppress(PermissionError):  # a user has only so much pipe memory
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, MB)


def _unlink(path: str, folder: int) -> None:
    with suppress(OSError):
        os.unlink(path, dir_fd=folder)


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
