"""Times the local sandbox, and counts what many rollouts leave behind."""

import asyncio
import os
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path
from uuid import uuid4

from openclaw_skill.sandboxes import LocalProvider, Snapshot
from openclaw_skill.sandboxes.local.launch import find_bubblewrap

PROVIDER = LocalProvider()


async def bare():
    """The least that isolates: new namespaces, the system's programs, and one bash command."""
    links = [part for name in ("bin", "lib", "lib64") for part in ("--symlink", f"usr/{name}", f"/{name}")]
    options = [
        "--unshare-all",
        "--new-session",
        "--ro-bind",
        "/usr",
        "/usr",
        *links,
        "--proc",
        "/proc",
        "--dev",
        "/dev",
    ]
    subprocess.run([find_bubblewrap(), *options, "/bin/bash", "-c", "true"], check=True, env={})


async def start(snapshot=None):
    async with PROVIDER.open(snapshot) as sandbox:
        assert (await sandbox.exec("true")).exit_code == 0


async def until_first_result():
    began = time.perf_counter()
    async with PROVIDER.open() as sandbox:
        await sandbox.exec("true")
        return time.perf_counter() - began


async def medians(repeats, *steps):
    """Milliseconds for each step. They take turns, so that a busy machine slows them alike."""
    times = [[] for _ in steps]
    for _ in range(repeats):
        for step, taken in zip(steps, times, strict=True):
            began = time.perf_counter()
            own = await step()  # a step may time a part of itself
            taken.append((own if isinstance(own, float) else time.perf_counter() - began) * 1000)
    return [statistics.median(taken) for taken in times]


async def forks(files):
    chance = random.Random(0)
    contents = {f"{n % 10}/{n}": chance.randbytes(10 * 2**20 // files) for n in range(files)}
    async with PROVIDER.open(Snapshot.of(contents)) as source:
        snapshot = await source.snapshot()
        fork, capture = await medians(20, lambda: start(snapshot), source.snapshot)
    print(f"10 MB in {files} files: fork, first command and close {fork:.1f} ms; snapshot {capture:.1f} ms")


async def crowd(rollouts=2000, concurrency=256):
    name = uuid4().hex
    places, lags = asyncio.Semaphore(concurrency), []

    async def rollout(_):
        async with places, PROVIDER.open(Snapshot.of({"in": "text"})) as sandbox:
            await sandbox.exec(f"cp in out; setsid bash -c 'exec -a {name} sleep 600' &")
            await asyncio.sleep(1)  # a model thinking
            assert (await sandbox.snapshot()).files()["out"] == b"text"

    async def watch():
        while True:
            began = time.perf_counter()
            await asyncio.sleep(0.01)
            lags.append((time.perf_counter() - began - 0.01) * 1000)

    descriptors, began = len(os.listdir("/proc/self/fd")), time.perf_counter()  # noqa: PTH208
    watcher = asyncio.create_task(watch())
    await asyncio.gather(*map(rollout, range(rollouts)))
    watcher.cancel()
    took = time.perf_counter() - began
    print(f"{rollouts} rollouts, {concurrency} at a time: {took:.1f} s")
    print(f"  event loop delay: median {statistics.median(lags):.1f} ms, worst {max(lags):.0f} ms")
    print(f"  processes left: {leftovers(name)}")
    print(f"  descriptors left: {len(os.listdir('/proc/self/fd')) - descriptors}")  # noqa: PTH208


def leftovers(name):
    count = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            parent = int((process / "stat").read_text().rpartition(")")[2].split()[1])
            count += parent == os.getpid() or name.encode() in (process / "cmdline").read_bytes()
    return count


async def main():
    await PROVIDER.check()
    theirs, first, ours = await medians(100, bare, until_first_result, start)
    print(f"bare bubblewrap: {theirs:.1f} ms")
    print(f"start and first command: {first:.1f} ms, {first / theirs:.1f}x")
    print(f"start, first command and close: {ours:.1f} ms, {ours / theirs:.1f}x")
    async with PROVIDER.open() as sandbox:
        print(f"each further command: {(await medians(100, lambda: sandbox.exec('true')))[0]:.1f} ms")
    for files in (1, 100, 1000):
        await forks(files)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        tempfile.tempdir = os.environ["TMPDIR"] = scratch
        await crowd()
        print(f"  files and folders left: {len(list(Path(scratch).iterdir()))}")


if __name__ == "__main__":
    asyncio.run(main())
