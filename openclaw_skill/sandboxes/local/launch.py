"""Starts bubblewrap, and knows what to say when that fails."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from openclaw_skill.errors import FatalError, SandboxError
from openclaw_skill.sandboxes.local import layout

_NOBODY = 65534
_START_TIMEOUT = 120
_INIT = Path(__file__).with_name("init.sh").read_text()
ELSEWHERE = "or use a container with --sandbox docker or --sandbox podman"


@dataclass
class Init:
    """A running sandbox's first process, as the host sees it."""

    bubblewrap: subprocess.Popen[bytes]
    socket: socket.socket
    pid: int = 0

    def kill(self) -> None:
        if self.bubblewrap.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid or self.bubblewrap.pid, 9)

    async def stop(self) -> None:
        """Return once every process in the sandbox is gone."""
        self.kill()
        try:
            # Bubblewrap holds the other end until the kernel has emptied the sandbox's namespace.
            with suppress(ConnectionError):
                while await asyncio.get_running_loop().sock_recv(self.socket, 4096):
                    pass
        finally:
            self.socket.close()
            self.bubblewrap.wait()


def find_bubblewrap() -> str:
    if sys.platform != "linux":
        raise FatalError("the local sandbox needs Linux; install Docker or Podman, or use --sandbox e2b")
    found = shutil.which("bwrap") or shutil.which("bwrap", path=Path(sys.executable).parent)
    if not found:
        raise FatalError(
            "the local sandbox needs bubblewrap: install it with `sudo apt install bubblewrap`, "
            f"`sudo dnf install bubblewrap` or `conda install -c conda-forge bubblewrap`, {ELSEWHERE}"
        )
    return found


@cache
def can_isolate() -> bool:
    """A quick try of the namespaces and mounts that a sandbox needs."""
    with suppress(FatalError, OSError):
        options = ["--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc"]
        options += ["--size", "4096", "--tmpfs", "/dev"]
        return subprocess.run([find_bubblewrap(), *options, "true"], capture_output=True).returncode == 0
    return False


async def launch(file_system: list[str], network: bool) -> Init:
    command = [find_bubblewrap(), "--unshare-all", "--unshare-user", *(["--share-net"] if network else [])]
    command += ["--die-with-parent", "--as-pid-1", "--hostname", "sandbox", "--chdir", "/"]
    spawning = _spawner(os.getpid()).submit(_spawn, command + file_system)
    try:
        init = await asyncio.wrap_future(spawning)
    except asyncio.CancelledError:
        if not spawning.cancel() and not spawning.exception():
            await spawning.result().stop()
        raise
    try:
        said = b""
        async with asyncio.timeout(_START_TIMEOUT):
            while not said.endswith(b"ready\n"):
                if not (more := await asyncio.get_running_loop().sock_recv(init.socket, 4096)):
                    raise OSError(" ".join(said.decode(errors="replace").split()))
                said += more
        root = os.open(f"/proc/{init.pid}/root", os.O_DIRECTORY)
        try:
            layout.furnish(root)
            if os.getuid() == 0:
                layout.hand_over(root, _NOBODY)
        finally:
            os.close(root)
    except BaseException:
        await init.stop()
        raise
    return init


@cache
def _spawner(_host_pid: int) -> ThreadPoolExecutor:
    """One lasting thread, because --die-with-parent fires when the thread that started a process ends."""
    return ThreadPoolExecutor(1, "sandbox-spawner")


def _keep_descriptors_free(lowest_free: int) -> None:
    """A sandbox takes up to eight, and the usual soft limit is 1,024. Only many sandboxes raise it."""
    import resource  # absent on Windows, where this module is imported but never launches anything

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if lowest_free > soft // 4:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 16384)), hard))


def _spawn(command: list[str]) -> Init:
    ours, theirs = socket.socketpair()
    _keep_descriptors_free(ours.fileno())
    report, reporter = socket.socketpair()
    with theirs, report, reporter, theirs.dup() as gate:
        command = [*command, "--info-fd", str(reporter.fileno()), "--cap-drop", "ALL"]
        passed = [reporter.fileno()]
        user = str(layout.USER_ID)
        if as_root := os.getuid() == 0:
            # Root is exempt from the process limit and owns the host's devices, so commands run as nobody.
            passed.append(gate.fileno())
            command += ["--userns-block-fd", str(gate.fileno())]
            command += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
            command += ["setpriv", "--reuid", user, "--regid", user, "--clear-groups", "--inh-caps=-all"]
            command += ["--pdeathsig", "KILL"]  # changing user clears what --die-with-parent set
        else:
            command += ["--uid", user, "--gid", user]
        process = subprocess.Popen(
            # Under nohup or `&` the host ignores some signals, and commands would inherit that.
            [*command, "env", "--default-signal", "bash", "--norc", "-c", 'eval "$INIT"'],
            stdin=theirs.fileno(),
            stdout=theirs.fileno(),
            stderr=theirs.fileno(),
            pass_fds=passed,
            env={**layout.ENVIRONMENT, "INIT": _INIT, "GATE": str(gate.fileno())},
            start_new_session=True,  # no way to the user's terminal, and Ctrl-C reaches only the host
        )
        reporter.close()
        with report.makefile("rb") as stream:
            info = stream.read()
    ours.setblocking(False)
    init = Init(process, ours, json.loads(info)["child-pid"] if info else 0)
    if init.pid and as_root:
        _map_users(init)
    return init


def _map_users(init: Init) -> None:
    try:
        for table in ("uid_map", "gid_map"):
            Path(f"/proc/{init.pid}/{table}").write_text(f"0 0 1\n{layout.USER_ID} {_NOBODY} 1\n")
        init.socket.send(b"\n")
    except OSError as error:
        init.kill()
        init.socket.close()
        init.bubblewrap.kill()
        init.bubblewrap.wait()
        raise SandboxError(f"root cannot switch to the user nobody here: {error.strerror}") from error
