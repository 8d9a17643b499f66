"""What every back end must do. With E2B_API_KEY set, it also runs against E2B's cloud."""

import asyncio
import dataclasses
import os
import pickle
import random
import signal
import socket
import tarfile
from io import BytesIO

import pytest

from openclaw_skill.bridge import run_sync
from openclaw_skill.errors import InputError, SandboxError
from openclaw_skill.sandboxes import (
    SKILLS_DIR,
    ContainerProvider,
    E2BProvider,
    ExecResult,
    Limits,
    LocalProvider,
    Snapshot,
)
from tests.support.containers import containers_of
from tests.support.waiting import eventually

LIMITS = Limits(workspace_mb=16, output_mb=1)
# Prints the command line of every process, without needing ps.
PROCESSES = "cat /proc/[0-9]*/cmdline 2>/dev/null"


@pytest.fixture(params=["local", "podman", "e2b-loopback", "e2b-cloud"])
def make_provider(request):
    match request.param:
        case "local":
            return LocalProvider(limits=LIMITS), list
        case "podman":
            image = request.getfixturevalue("podman_image")
            return ContainerProvider("podman", image, limits=LIMITS), lambda: containers_of(image)
        case "e2b-loopback":
            server = request.getfixturevalue("e2b_server")
            return E2BProvider(limits=LIMITS, starts_per_second=100), lambda: list(server.machines)
    if not os.environ.get("E2B_API_KEY"):
        pytest.skip("E2B_API_KEY is not set")
    return E2BProvider(limits=LIMITS), list


@pytest.fixture
async def provider(make_provider):
    provider, left_running = make_provider
    yield provider
    await provider.aclose()
    assert left_running() == []


@pytest.fixture
async def sandbox(provider):
    async with provider.open() as sandbox:
        yield sandbox


async def test_commands(sandbox):
    assert await sandbox.exec("pwd; echo é >&2; exit 3") == ExecResult(3, "/workspace\n", "é\n")
    assert await sandbox.exec("cat; mkdir -p 'a b' /tests /logs/verifier") == ExecResult(0, "", "")
    awkward = "$(x) 'y'\n\"z\""
    result = await sandbox.exec('pwd; printf %s "$V"', cwd="a b", env={"V": awkward, "PATH": "/nowhere"})
    assert result.stdout == f"/workspace/a b\n{awkward}"
    assert (await sandbox.exec("echo 1 >&2; echo 2 >/dev/stderr")).stderr == "1\n2\n"
    assert (await sandbox.exec(r"printf 'a\377b' # " + "\ud800")).stdout == "a\ufffdb"
    assert (await sandbox.exec("true", cwd="missing")).exit_code == 1
    assert (await sandbox.exec("echo \0")).exit_code == 2


async def test_files(sandbox):
    data = random.Random(0).randbytes(3_000_000)
    await sandbox.write("-deep/er/a 'b'\n.bin", data)
    assert await sandbox.read("/workspace/-deep/er/a 'b'\n.bin") == data
    await sandbox.write(
        f"{SKILLS_DIR}/run.sh", b"#!/bin/sh\necho ran; mkfifo pipe; : >empty", executable=True
    )
    assert (await sandbox.exec(f"{SKILLS_DIR}/run.sh")).stdout == "ran\n"
    assert await sandbox.read("empty") == b""
    with pytest.raises(FileNotFoundError):
        await sandbox.read("missing")
    with pytest.raises(IsADirectoryError):
        await sandbox.write("-deep", data)
    with pytest.raises(OSError, match="Not a regular file"):
        await sandbox.read("pipe")


async def test_a_timeout_keeps_the_output_and_kills_the_children(sandbox):
    result = await sandbox.exec("echo begun; sleep 777 & sleep 777", timeout=2)
    assert result == ExecResult(124, "begun\n", "", timed_out=True)
    await eventually(lambda: gone(sandbox, "777"))
    assert not (await sandbox.exec("exit 124")).timed_out


async def test_cancelling_kills_the_command(sandbox):
    running = asyncio.create_task(sandbox.exec("touch begun; sleep 778", timeout=600))

    async def begun():
        return (await sandbox.exec("test -e begun")).exit_code == 0

    await eventually(begun)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await eventually(lambda: gone(sandbox, "778"))


async def gone(sandbox, seconds):
    return f"sleep\0{seconds}" not in (await sandbox.exec(PROCESSES)).stdout


async def test_background_processes_outlive_their_command(sandbox):
    # It prints more than a pipe holds, after the command that started it has returned.
    chatty = "(until [ -e go ]; do sleep 0.05; done; head -c 100000 /dev/zero && touch done) & echo started"
    assert await sandbox.exec(chatty) == ExecResult(0, "started\n", "")
    assert (await sandbox.exec("touch go; until [ -e done ]; do sleep 0.05; done")).exit_code == 0


async def test_output_is_limited(sandbox):
    result = await sandbox.exec("yes | head -c 3000000; echo end >&2")
    assert (result.exit_code, len(result.stdout), result.stderr, result.truncated) == (
        0,
        2**20,
        "end\n",
        True,
    )
    endless = await sandbox.exec("yes", timeout=300)
    assert endless.truncated and endless.exit_code and not endless.timed_out


async def test_a_command_that_kills_its_neighbours_is_a_result(sandbox):
    assert (await sandbox.exec("kill -KILL 0")).exit_code == 137
    assert (await sandbox.exec("echo fine")).stdout == "fine\n"


async def test_snapshots_keep_modes_times_and_links_and_fork_apart(provider):
    async with provider.open(Snapshot.of({"in/é.txt": "one", ".hidden": b"\0\xff"})) as sandbox:
        await sandbox.exec(
            "mkdir empty; ln -s in/é.txt link; ln .hidden hard; chmod 751 in/é.txt; : >-T; "
            "touch -d @1000000000.25 in/é.txt; touch /tmp/outside"
        )
        start = await sandbox.snapshot()
        assert (await sandbox.snapshot()).digest == start.digest
    assert start.files() == {"in/é.txt": b"one", ".hidden": b"\0\xff", "hard": b"\0\xff", "-T": b""}

    async def branch(name):
        async with provider.open(start) as fork:
            script = f"stat -Lc '%a %.2Y' link; ls -d empty /tmp/outside; echo {name} >>link; cat in/é.txt"
            return (await fork.exec(script)).stdout

    assert await asyncio.gather(*map(branch, "abc")) == [f"751 1000000000.25\nempty\none{n}\n" for n in "abc"]


async def test_workspace_size_is_limited(provider):
    with pytest.raises(InputError, match="the limit is 16 MB"):
        async with provider.open(Snapshot.of({"big": bytes(17 * 2**20)})):
            pass
    async with dataclasses.replace(provider, limits=Limits(workspace_mb=1)).open() as sandbox:
        assert (await sandbox.snapshot()).files() == {}
        await sandbox.exec("truncate -s 1000K a b")
        with pytest.raises(SandboxError, match="larger than its limit of 1 MB"):
            await sandbox.snapshot()


async def test_nothing_of_the_host_is_reachable(provider, tmp_path, monkeypatch):
    secret = tmp_path / "secret"
    secret.write_text("host-only")
    for name in ("HOST_SECRET", "ftp_proxy"):
        monkeypatch.setenv(name, "host-only")
    with socket.create_server(("127.0.0.1", 0)) as server:
        async with provider.open() as sandbox:
            result = await sandbox.exec(
                f"env; cat {secret} /proc/[0-9]*/environ; ln -s {secret} link; ln -s {tmp_path} folder; "
                f"echo hello >/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
            )
            assert result.exit_code == 1 and "host-only" not in result.stdout
            for path in (str(secret), f"../../..{secret}", "link", "folder/secret"):
                with pytest.raises(FileNotFoundError):
                    await sandbox.read(path)
            await sandbox.write(f"../..{secret}", b"the sandbox's own")
            await sandbox.write("link", b"still its own")
            assert (await sandbox.snapshot()).files() == {}
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert secret.read_text() == "host-only"


async def test_a_crafted_snapshot_stays_inside(provider, tmp_path):
    buffer = BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        link = tarfile.TarInfo("out")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        for entry in (link, *map(tarfile.TarInfo, ("out/a", f"../..{tmp_path}/b", f"{tmp_path}/c"))):
            archive.addfile(entry)
    with pytest.raises(SandboxError, match="could not be set up"):
        async with provider.open(Snapshot(buffer.getvalue())):
            pass
    assert list(tmp_path.iterdir()) == []


async def test_any_loop_may_call_until_it_is_closed(provider):
    await provider.check()
    copy = pickle.loads(pickle.dumps(provider))
    assert copy.identity == provider.identity
    with pytest.raises(KeyError):
        async with copy.open() as sandbox:
            # Each waits for the other, so they have to run at the same time.
            here = sandbox.exec("touch a; until [ -e b ]; do sleep 0.05; done")
            there = asyncio.to_thread(run_sync, sandbox.exec("touch b; until [ -e a ]; do sleep 0.05; done"))
            assert [result.exit_code for result in await asyncio.gather(here, there)] == [0, 0]
            raise KeyError
    with pytest.raises(SandboxError):
        await sandbox.exec("true")


async def test_commands_do_not_depend_on_how_the_host_was_started(provider):
    ignored = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGHUP, signal.SIGINT)}
    mask = os.umask(0o077)  # as under `nohup ... &`, for a careful user
    try:
        async with provider.open() as sandbox:
            for name, code in [("HUP", 129), ("INT", 130)]:
                result = await sandbox.exec(f"bash -c 'kill -{name} $$'; echo $?")
                assert result.stdout == f"{code}\n"
            assert (await sandbox.exec("umask")).stdout == "0022\n"
    finally:
        os.umask(mask)
        for number, handler in ignored.items():
            signal.signal(number, handler)
