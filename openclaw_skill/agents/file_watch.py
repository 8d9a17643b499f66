"""Whether any of many files has changed, in one system call, where Linux's inotify can vouch for that."""

import contextlib
import ctypes
import os
import select
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Self

_CHANGES = 0x2 | 0x4 | 0x8 | 0x400 | 0x800  # IN_MODIFY, _ATTRIB, _CLOSE_WRITE, _DELETE_SELF, _MOVE_SELF
# Others, such as NFS or a folder shared with a virtual machine, can change without this kernel's knowledge.
_LOCAL = {"btrfs", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}


class FileWatch:
    """The kernel notes a change before the call that made it returns, so there is no delay to wait out."""

    def __init__(self, files: Sequence[Path]) -> None:
        mounts = [line.split() for line in Path("/proc/self/mountinfo").read_bytes().splitlines()]
        local = {os.makedev(*map(int, m[2].split(b":"))) for m in mounts if m[-3].decode() in _LOCAL}
        libc = ctypes.CDLL(None)
        if (queue := libc.inotify_init1(os.O_CLOEXEC)) < 0:
            raise OSError("too many watches")
        weakref.finalize(self, os.close, queue)
        for file in files:
            if file.stat().st_dev not in local or libc.inotify_add_watch(queue, bytes(file), _CHANGES) < 0:
                raise OSError(f"cannot watch {file}")
        self._events = select.poll()
        self._events.register(queue)

    @classmethod
    def of(cls, files: Sequence[Path]) -> Self | None:
        """None on another system, on a disk that is not local, or beyond the user's limit of watches."""
        with contextlib.suppress(OSError):
            return cls(files)
        return None

    @property
    def changed(self) -> bool:
        """It stays true. No event is taken from the queue, which a forked server's workers share."""
        return bool(self._events.poll(0))
