"""The real SDK against a loopback server."""

import asyncio
import runpy
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from openclaw_skill.errors import FatalError, InputError, SandboxError
from openclaw_skill.sandboxes import E2BProvider, Snapshot
from tests.support.waiting import eventually

START = Snapshot.of({"big": bytes(100_000), "note": "start"})


@pytest.fixture
def server(e2b_server):
    return e2b_server


def fast(**settings):
    return E2BProvider(**{"starts_per_second": 100, **settings})


async def layer(provider, count, start=START, together=True):
    """Open `count` sandboxes from one start state, and check that each has a workspace of its own."""
    everyone = asyncio.Barrier(count if together else 1)

    async def rollout(number):
        async with provider.open(start) as sandbox:
            result = await sandbox.exec(f"echo {number} >> note; cat note")
            await everyone.wait()
            return result.stdout

    await provider.check()
    assert await asyncio.gather(*map(rollout, range(count))) == [f"start{n}\n" for n in range(count)]


async def test_a_layer_is_one_upload_and_forks_with_the_internet_off(server):
    internet = []
    server.before["kill"] = lambda: internet.extend(each.internet for each in list(server.machines.values()))
    await layer(fast(), 6)
    assert [server.log.count(step) for step in ("create", "upload", "fork")] == [
        2,
        1,
        1,
    ]  # check() creates one
    assert internet and not any(internet)
    assert server.machines == {}


async def test_the_template_and_the_internet_are_as_asked(server):
    async with fast(template="reports", network=True).open():
        assert [(each.template, each.internet) for each in server.machines.values()] == [("reports", True)]


@pytest.mark.parametrize(
    "fault", ["some forks fail", "all forks fail", "fork is refused", "internet stays on"]
)
async def test_failed_forks_are_replaced(server, fault):
    server.failing_forks = {"some forks fail": 2, "all forks fail": 99}.get(fault, 0)
    server.refusals = {"fork is refused": {"fork": [500] * 9}, "internet stays on": {"network": [500]}}.get(
        fault, {}
    )
    await layer(fast(), 4)
    assert server.machines == {}


async def test_it_keeps_to_the_concurrency_limit_even_when_verifiers_open_sandboxes(server):
    provider = fast(max_sandboxes=3)

    async def rollout():
        async with provider.open(), provider.open(START) as grader:
            return await grader.read("note")

    assert await asyncio.gather(*(rollout() for _ in range(6))) == [b"start"] * 6
    assert server.peak == 3


async def test_it_keeps_to_the_rate_limit(server):
    provider, began = fast(starts_per_second=4), time.monotonic()
    await asyncio.gather(*(layer(provider, 1, Snapshot.of({"note": "start", "n": str(n)})) for n in range(2)))
    assert len(server.start_times) >= 3
    assert all(moment >= began + turn / 4 for turn, moment in enumerate(server.start_times))


async def test_it_waits_out_429_and_503_and_a_plan_that_others_fill(server):
    server.refusals["create"] = [429] * 4 + [503]
    server.max_running = 2
    await layer(fast(), 4, together=False)
    assert server.machines == {}


async def test_the_lifetime_is_renewed_and_a_slow_command_is_not_a_dead_sandbox(server):
    async with fast(lifetime=4).open() as sandbox:
        assert (await sandbox.exec("sleep 600", timeout=4.5)).timed_out
        assert (await sandbox.exec("true")).exit_code == 0


async def test_a_dead_sandbox_is_not_a_slow_command(server):
    async with fast().open() as sandbox:
        [machine] = server.machines.values()
        running = asyncio.create_task(sandbox.exec("touch begun; sleep 600", timeout=600))
        await machine.sandbox.exec("until [ -e begun ]; do sleep 0.05; done")
        await asyncio.to_thread(server.kill, machine.id)
        with pytest.raises(SandboxError):
            await running
        with pytest.raises(SandboxError, match="not found"):
            await sandbox.read("anything")


@pytest.mark.parametrize(
    ("key", "template", "message"),
    [
        ("", "base", "need a key"),
        ("e2b_" + "1" * 40, "base", "refused the key"),
        (None, "nope", "'nope' not found"),
    ],
)
async def test_a_bad_key_or_template_stops_the_run(server, monkeypatch, key, template, message):
    if key is not None:
        monkeypatch.setenv("E2B_API_KEY", key)
    with pytest.raises(FatalError, match=message) as caught:
        async with fast(template=template).open():
            pass
    assert "e2b_" not in str(caught.value)


async def test_mounts_are_refused(server, tmp_path):
    with pytest.raises(InputError, match="cannot mount"):
        async with fast().open(mounts={"/opt/tools": tmp_path}):
            pass


async def test_nothing_is_left_after_a_failed_upload_a_lost_reply_or_a_failed_kill(server):
    provider = fast()
    server.refusals = {"upload": [500], "kill": [500]}
    for server.lose_create_replies in (False, True):
        with pytest.raises(SandboxError):
            async with provider.open(START):
                pass
    assert len(server.machines) == 2
    await provider.aclose()
    assert server.machines == {}


@pytest.mark.parametrize("step", ["create", "upload", "fork", "network"])
async def test_nothing_is_left_after_a_cancellation_in_any_step(server, step):
    provider, go_on = fast(), threading.Event()
    await provider.check()
    server.log.clear()
    server.before[step] = go_on.wait

    async def rollout():
        async with provider.open(START):
            await asyncio.sleep(600)

    rollouts = asyncio.gather(*(rollout() for _ in range(3)), return_exceptions=True)
    await eventually(lambda: step in server.log)
    rollouts.cancel()
    with pytest.raises(asyncio.CancelledError):
        await rollouts
    go_on.set()
    await provider.aclose()
    assert server.machines == {}


HOST = """
import asyncio, signal
from openclaw_skill.sandboxes import E2BProvider, Snapshot

signal.signal(signal.SIGINT, signal.default_int_handler)
provider = E2BProvider(starts_per_second=100)

async def rollout(start):
    async with provider.open(start) as sandbox:
        await sandbox.exec("sleep 600", timeout=600)

async def main():
    await asyncio.gather(*map(rollout, [None, None, Snapshot.of({"big": bytes(100_000)})]))

asyncio.run(main())
"""


async def test_nothing_is_left_after_ctrl_c(server):
    go_on = threading.Event()
    server.before["upload"] = go_on.wait  # so that one sandbox is still starting
    with subprocess.Popen([sys.executable, "-c", HOST], stderr=subprocess.PIPE, text=True) as host:
        try:
            await eventually(lambda: len(server.machines) == 3 and "upload" in server.log)
            host.send_signal(signal.SIGINT)
            await eventually(lambda: len(server.machines) == 1)
            go_on.set()
            printed = host.communicate(timeout=120)[1]
            assert printed.endswith("KeyboardInterrupt\n") and "unhandled" not in printed, printed
        finally:
            go_on.set()
            host.kill()
    assert server.machines == {}


async def test_the_example(server, capsys):
    await runpy.run_path(str(Path(__file__).parents[2] / "examples/e2b_sandbox.py"))["main"]()
    assert capsys.readouterr().out.splitlines()[1:] == [
        r"sort -u -o names.txt names.txt: {'names.txt': b'ana\nbo\n'}",
        "rm names.txt: {}",
    ]
