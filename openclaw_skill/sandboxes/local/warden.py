"""One thread that looks in on every running sandbox, and holds each to its memory limit.

A resource limit binds one process at a time, and an ordinary user cannot count on getting a cgroup.
"""

import os
import threading
import time
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from pathlib import Path

_INTERVAL = 0.5
_PF_EXITING = 0x4
_rounds: set[Callable[[], None]] = set()


def watch(visit: Callable[[], None]) -> None:
    _start(os.getpid())
    _rounds.add(visit)


def forget(visit: Callable[[], None]) -> None:
    _rounds.discard(visit)


def over_memory(init: int, limit: int) -> list[int]:
    """The largest processes under `init`, without which the rest would fit, by their ids inside."""
    try:
        processes = [path for path in Path(f"/proc/{init}/root/proc").glob("[0-9]*") if path.name != "1"]
    except OSError:
        return []
    if sum(_bytes(path / "status", "RssAnon", "RssShmem") for path in processes) <= limit:
        return []
    # Slower, but it counts the pages that forked processes share only once.
    sizes = sorted((_bytes(path / "smaps_rollup", "Pss_Anon", "Pss_Shmem"), path) for path in processes)
    totals = accumulate(size for size, _ in sizes)
    return [int(path.name) for (_, path), total in zip(sizes, totals, strict=True) if total > limit]


def is_dying(pid: int) -> bool:
    try:
        flags = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[6]
    except OSError:
        return True
    return bool(int(flags) & _PF_EXITING)


def _bytes(table: Path, *names: str) -> int:
    try:
        rows = [line.partition(":") for line in table.read_text(errors="replace").split("\n")]
    except OSError:
        return 0
    return sum(int(value.split()[0]) * 1024 for name, _, value in rows if name in names)


@cache
def _start(_host_pid: int) -> None:
    _rounds.clear()  # a forked child does not look after its parent's sandboxes
    threading.Thread(target=_patrol, name="sandbox-warden", daemon=True).start()


def _patrol() -> None:
    while True:
        time.sleep(_INTERVAL)
        for visit in _rounds.copy():
            visit()
