import asyncio
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from uuid import uuid4

import pytest

import openclaw_skill
from openclaw_skill.errors import FatalError, InputError, SandboxError
from openclaw_skill.sandboxes import Limits, LocalProvider, Snapshot
from openclaw_skill.sandboxes.local.layout import needs_hiding
from tests.support.waiting import eventually, host_processes

PACKAGE = Path(openclaw_skill.__file__).parent


@pytest.fixture
async def sandbox():
    async with LocalProvider().open() as sandbox:
        yield sandbox


async def test_the_usual_programs_and_the_hosts_python_packages_work(sandbox):
    await sandbox.write(
        "test_it.py", b"import socket, yaml, openpyxl\ndef test(): socket.gethostbyname('localhost')"
    )
    result = await sandbox.exec(
        "git init -q && git add . && git commit -qm one && awk 'BEGIN {}' && pytest -q",
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        timeout=500,
    )
    assert result.exit_code == 0 and "1 passed" in result.stdout, result


async def test_the_project_home_and_secrets_are_out_of_sight(sandbox):
    hidden = [
        PACKAGE,
        PACKAGE.parent / "pyproject.toml",
        Path.home() / ".bashrc",
        "/etc/shadow",
        "/etc/ssh",
        "/sys",
    ]
    assert (await sandbox.exec(f"ls -d {' '.join(map(str, hidden))}")).stdout == ""
    assert "Read-only" in (await sandbox.exec("touch /usr/bin/new")).stderr
    assert (
        await sandbox.exec("id -un; grep CapEff /proc/self/status")
    ).stdout == f"agent\nCapEff:\t{'0' * 16}\n"
    assert "socket" not in (await sandbox.exec("ls -l /proc/self/fd")).stdout


async def test_one_process_cannot_pass_the_memory_limit_but_may_reserve_addresses():
    async with LocalProvider(limits=Limits(memory_mb=100)).open() as sandbox:
        assert "MemoryError" in (await sandbox.exec("python3 -c 'bytearray(500 << 20)'")).stderr
        hog = "import time; held = bytearray(200 << 20); time.sleep(600)"
        assert (await sandbox.exec(f"python3 -c '{hog}'")).exit_code == 137
        reserve = "import mmap; mmap.mmap(-1, 1 << 36, mmap.MAP_PRIVATE, prot=0); bytes(300 << 20)"
        assert (await sandbox.exec(f"python3 -c '{reserve}'")).exit_code == 0


async def test_several_processes_cannot_pass_the_memory_limit_together():
    hog = "python3 -c 'import time; held = b\"x\" * (60 << 20); time.sleep(600)'"
    async with LocalProvider(limits=Limits(memory_mb=100)).open() as sandbox:
        assert (await sandbox.exec(f"{hog} & {hog} & wait -n")).exit_code == 137


def python(code):
    return f"python3 -c 'import ctypes, mmap, os, time\n{code}'"


MEMFD = "file = os.memfd_create(str())\nfor _ in range({}): os.write(file, bytes(1 << 20))\n"


@pytest.mark.parametrize(
    "command",
    [
        python(MEMFD.format(600) + "time.sleep(600)"),
        python("for _ in range(30): os.write(os.memfd_create(str()), bytes(5 << 20))\ntime.sleep(600)"),
        python("m = mmap.mmap(-1, 150 << 20)\nfor _ in range(150): m.write(bytes(1 << 20))\ntime.sleep(600)"),
        "head -c 70M /dev/zero > /dev/shm/held; " + python("held = bytearray(60 << 20); time.sleep(600)"),
    ],
    ids=["memfd", "many", "shared mapping", "beside /dev/shm"],
)
async def test_shared_memory_counts_against_the_limit(command):
    async with LocalProvider(limits=Limits(memory_mb=100)).open() as sandbox:
        assert (await sandbox.exec(command)).exit_code == 137


async def test_a_memory_file_counts_once_however_it_is_shared():
    code = MEMFD.format(60) + "held = mmap.mmap(file, 0); os.fork(); held.find(bytes([1])); time.sleep(1.5)"
    async with LocalProvider(limits=Limits(memory_mb=100)).open() as sandbox:
        assert (await sandbox.exec(python(code))).exit_code == 0


async def test_system_v_memory_beyond_the_limit_is_removed():
    fill = """c = ctypes.CDLL(None); c.shmat.restype = ctypes.c_void_p
for _ in range(15):
    at = ctypes.c_void_p(c.shmat(c.shmget(0, 10 << 20, 0o600), None, 0))
    at.value % 4096 or ctypes.memset(at, 1, 10 << 20); c.shmdt(at)"""
    until_it_fits = "while (($(wc -l </proc/sysvipc/shm) > 11)); do sleep 0.1; done"
    async with LocalProvider(limits=Limits(memory_mb=100)).open() as sandbox:
        assert (await sandbox.exec(f"{python(fill)} && {until_it_fits}")).exit_code == 0


async def test_scratch_folders_are_no_larger_than_the_memory_limit():
    async with LocalProvider(limits=Limits(memory_mb=30)).open() as sandbox:
        for folder in ("/tmp", "/dev/shm"):
            result = await sandbox.exec(f"fallocate -l 40M {folder}/big")
            assert "No space left" in result.stderr


async def test_processes_are_limited_and_a_full_sandbox_can_still_be_read():
    spawn = "import os\nfor n in range(100):\n os.posix_spawn('/bin/sleep', ['sleep', '600'], {}); print(n)"
    async with LocalProvider(limits=Limits(processes=20)).open(Snapshot.of({"spawn.py": spawn})) as sandbox:
        async with LocalProvider(limits=Limits(processes=20)).open(Snapshot.of({"spawn.py": spawn})) as other:
            results = [await each.exec("python3 spawn.py") for each in (sandbox, other)]
        assert all(
            "BlockingIOError" in each.stderr and 10 < len(each.stdout.split()) < 20 for each in results
        )
        assert list((await sandbox.snapshot()).files()) == ["spawn.py"]


async def test_disk_is_limited_everywhere():
    async with LocalProvider(limits=Limits(workspace_mb=2)).open() as sandbox:
        for folder in ("/workspace", "/tmp", "/dev/shm"):
            assert "No space left" in (await sandbox.exec(f"head -c 3M /dev/zero > {folder}/big")).stderr
        with pytest.raises(OSError, match="No space left"):
            await sandbox.write("more", bytes(100_000))


async def test_a_sandbox_survives_what_agents_do(sandbox):
    for command in ("kill -KILL -1", "kill -TERM 1; kill -INT 1; kill -KILL 1", "rm -rf /workspace /tmp"):
        await sandbox.exec(command)
    await sandbox.exec("mkdir locked; echo kept > locked/file; chmod 0 locked/file locked")
    assert (await sandbox.snapshot()).files() == {"locked/file": b"kept\n"}


async def test_a_widened_pipe_is_read_to_its_end(sandbox):
    script = 'import fcntl, os; fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 1 << 20); os.write(1, b"x" * 1000000)'
    assert len((await sandbox.exec(f"python3 -c '{script}'")).stdout) == 1_000_000


async def test_a_sandbox_that_dies_is_an_error_and_not_a_result(sandbox):
    name = uuid4().hex
    running = asyncio.create_task(sandbox.exec(f"exec -a {name[:8]}''{name[8:]} sleep 600"))
    await eventually(lambda: host_processes(name))
    sandbox._init.kill()
    with pytest.raises(SandboxError, match="died"):
        await running
    with pytest.raises(SandboxError):
        await sandbox.read("anything")


async def test_closing_or_cancelling_leaves_no_process_or_descriptor():
    name = uuid4().hex

    async def use():
        async with LocalProvider().open(Snapshot.of({"a": "b"})) as sandbox:
            await sandbox.exec(f"setsid bash -c 'exec -a {name} sleep 600' &")

    await use()
    descriptors = set(Path("/proc/self/fd").iterdir())
    tasks = [asyncio.create_task(use()) for _ in range(60)]
    for task in tasks[::2]:
        await asyncio.sleep(0.004)
        task.cancel()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert all(each is None or isinstance(each, asyncio.CancelledError) for each in outcomes)
    assert host_processes(name) == []
    assert len(set(Path("/proc/self/fd").iterdir())) <= len(descriptors)


HOST = """
import asyncio, sys
from openclaw_skill.sandboxes import LocalProvider, Snapshot

async def main():
    await LocalProvider().check()
    async with LocalProvider().open(Snapshot.of({"a": "b"})) as sandbox:
        await sandbox.exec(f"mkdir /tests; cp a /tests; setsid bash -c 'exec -a {input()} sleep 600' &")
        print(await sandbox.read("/tests/a"), (await sandbox.snapshot()).files(), flush=True)
        await asyncio.sleep(600)

asyncio.run(main())
"""


@pytest.mark.parametrize("user", [None, "nobody"])
async def test_everything_dies_when_the_host_is_killed(user):
    python = "/usr/bin/python3" if user else sys.executable
    if user and (
        os.getuid() or not Path(python).exists() or subprocess.call([python, "-c", "import tomllib"])
    ):
        pytest.skip("changing user needs root, and a Python 3.11 that every user may run")
    name = uuid4().hex
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(PACKAGE, f"{folder}/openclaw_skill")
        Path(folder).chmod(0o755)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([python, "-c", HOST], cwd=folder, user=user, **pipes) as host:
            try:
                print(name, file=host.stdin, flush=True)
                assert host.stdout.readline() == "b'b' {'a': b'b'}\n"
                await eventually(lambda: host_processes(name))
            finally:
                host.send_signal(signal.SIGKILL)
    await eventually(lambda: not host_processes(name))


async def test_mounts_are_read_only_and_a_mounted_socket_is_the_only_way_out():
    with tempfile.TemporaryDirectory() as name, socket.socket(socket.AF_UNIX) as server:
        folder = Path(name)
        (folder / "tools").mkdir(0o777)
        (folder / "tools/readme").write_text("mounted")
        server.bind(str(folder / "socket"))
        server.listen()
        (folder / "socket").chmod(0o666)
        mounts = {"/opt/tools": folder / "tools", "/run/model.sock": folder / "socket"}
        async with LocalProvider().open(mounts=mounts) as sandbox:
            result = await sandbox.exec("cat /opt/tools/readme; touch /opt/tools/new")
            assert result.stdout == "mounted" and "Read-only" in result.stderr
            client = 'from socket import *; s = socket(AF_UNIX); s.connect("/run/model.sock"); s.send(b"hi")'
            assert (await sandbox.exec(f"python3 -c '{client}'")).exit_code == 0
        with server.accept()[0] as connection:
            assert connection.recv(2) == b"hi"
    with pytest.raises(InputError, match="does not exist"):
        async with LocalProvider().open(mounts=mounts):
            pass


async def test_it_refuses_without_bubblewrap_and_finds_one_beside_python(tmp_path, monkeypatch):
    bubblewrap = shutil.which("bwrap") or Path(sys.executable).with_name("bwrap")
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(FatalError, match="apt install bubblewrap"):
        await LocalProvider().check()
    (tmp_path / "bwrap").symlink_to(bubblewrap)
    await LocalProvider().check()


async def test_it_refuses_when_namespaces_are_forbidden(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text(
        "#!/bin/sh\necho 'bwrap: No permissions to create a namespace' >&2; exit 1"
    )
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FatalError, match=r"No permissions to create a namespace.*sysctl.*--sandbox docker"):
        await LocalProvider().check()


def test_a_project_under_usr_is_hidden_but_the_systems_folders_are_not():
    folders = ["/usr/app", "/usr/local/app", "/usr", "/usr/bin", "/usr/local", "/home/ada/app"]
    assert [folder for folder in folders if needs_hiding(Path(folder))] == ["/usr/app", "/usr/local/app"]


def test_only_many_sandboxes_raise_the_limit_on_descriptors():
    program = """
import asyncio, contextlib, resource
from openclaw_skill.sandboxes import LocalProvider

async def limit_with(count):
    async with contextlib.AsyncExitStack() as stack:
        boxes = [await stack.enter_async_context(LocalProvider().open()) for _ in range(count)]
        assert not any(done.exit_code for done in await asyncio.gather(*(box.exec("true") for box in boxes)))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]

resource.setrlimit(resource.RLIMIT_NOFILE, (128, 1024))
assert [asyncio.run(limit_with(count)) for count in (1, 25)] == [128, 1024]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
