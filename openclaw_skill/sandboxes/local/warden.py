"""One thread that looks in on every running sandbox, and holds each to its memory limit.

A resource limit binds one process at a time, and an ordinary user cannot count on getting a cgroup.
"""

import os
import re
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path

_INTERVAL = 0.5
_PF_EXITING = 0x4
_SHARED_MAPPING = re.compile(
    r"^\S+ ...s \S+ \S+ (\d+) +(/memfd:|/dev/shm/).*?^Pss: +(\d+)", re.MULTILINE | re.DOTALL
)
_rounds: set[Callable[[], None]] = set()


def watch(visit: Callable[[], None]) -> None:
    _start(os.getpid())
    _rounds.add(visit)


def forget(visit: Callable[[], None]) -> None:
    _rounds.discard(visit)


@dataclass(frozen=True)
class Reading:
    excess: list[int]  # the largest processes, without which the rest would fit, by their ids inside
    room: int  # the bytes that are then left


def read_memory(init: int, limit: int) -> Reading:
    """Counts what the processes under `init` have resident, their memory files, and /dev/shm."""
    root = Path(f"/proc/{init}/root")
    try:
        processes = [path for path in (root / "proc").glob("[0-9]*") if path.name != "1"]
        room = limit - shutil.disk_usage(root / "dev/shm").used
    except OSError:
        return Reading([], limit)
    files = {path: _memory_files(path) for path in processes}
    holders = Counter(inode for held in files.values() for inode in held)
    shares = {
        path: sum(size // holders[inode] for inode, size in held.items()) for path, held in files.items()
    }
    used = sum(_bytes(path / "status", "RssAnon", "RssShmem") + shares[path] for path in processes)
    if used <= room:
        return Reading([], room - used)
    # Slower, but it counts each page only once, however many processes share it.
    sizes = sorted((_resident(path, holders.keys()) + shares[path], path) for path in processes)
    totals = list(accumulate(size for size, _ in sizes))
    excess = [int(path.name) for (_, path), total in zip(sizes, totals, strict=True) if total > room]
    return Reading(excess, room - max((total for total in totals if total <= room), default=0))


def _memory_files(process: Path) -> dict[int, int]:
    """The bytes in each open memfd, by inode. What is written to one is in no process's resident size."""
    found = {}
    with suppress(OSError):
        for link in (process / "fd").iterdir():
            with suppress(OSError):
                if str(link.readlink()).startswith("/memfd:"):
                    status = link.stat()
                    found[status.st_ino] = status.st_blocks * 512
    return found


def _resident(process: Path, memory_files: Set[int]) -> int:
    """A process's share of its pages, without those of the files that are counted whole."""
    total = _bytes(process / "smaps_rollup", "Pss_Anon", "Pss_Shmem")
    with suppress(OSError):
        for inode, name, share in _SHARED_MAPPING.findall((process / "smaps").read_text(errors="replace")):
            if name == "/dev/shm/" or int(inode) in memory_files:
                total -= int(share) * 1024
    return max(0, total)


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
