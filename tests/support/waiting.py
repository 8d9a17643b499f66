import asyncio
import inspect
import time
from contextlib import suppress
from pathlib import Path


async def eventually(condition, seconds=60):
    """Wait until a sync or async function returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.05)


def host_processes(word):
    """The ids of this machine's processes that have `word` in their command line."""
    found = []
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if word.encode() in command.read_bytes():
                found.append(int(command.parent.name))
    return found
