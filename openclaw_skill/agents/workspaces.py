"""The sandboxes of a deployed agent: one for each conversation, so that users never share files."""

import asyncio
import atexit
import tempfile
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from weakref import WeakKeyDictionary

from openclaw_skill.bridge import run_sync
from openclaw_skill.errors import SandboxError
from openclaw_skill.fingerprint import digest
from openclaw_skill.sandboxes import SKILLS_DIR, Sandbox, SandboxProvider, Snapshot, resolve_sandbox
from openclaw_skill.skills import Skill

SandboxLike = str | SandboxProvider | Sandbox
MAX_OPEN = 8


@dataclass
class _Open:
    sandbox: Sandbox
    closing: AsyncExitStack = field(default_factory=AsyncExitStack)
    users: int = 0


class Workspaces:
    """Beyond `MAX_OPEN`, the longest idle sandbox is closed, and its workspace waits in a temporary file.

    A sandbox that was opened by the caller serves every conversation. Use it from `run_sync`'s loop only.
    """

    def __init__(self, sandbox: SandboxLike) -> None:
        self._source = sandbox if isinstance(sandbox, Sandbox) else resolve_sandbox(sandbox)
        self._open: OrderedDict[str, _Open] = OrderedDict()
        self._installed: WeakKeyDictionary[Sandbox, dict[str, str]] = WeakKeyDictionary()
        self._shelf: tempfile.TemporaryDirectory[str] | None = None
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def use(self, conversation: str, skills: Sequence[Skill]) -> AsyncIterator[Sandbox]:
        """The conversation's sandbox, with the files of these skills in it."""
        async with self._turn:
            entry = await self._entry(conversation)
            entry.users += 1
        try:
            async with self._turn:
                await self._install(entry.sandbox, skills)
            yield entry.sandbox
        except SandboxError:
            # Or the conversation would be stuck with a dead sandbox.
            if self._open.get(conversation) is entry:
                await self._open.pop(conversation).closing.aclose()
            raise
        finally:
            entry.users -= 1

    async def aclose(self) -> None:
        while self._open:
            await self._open.popitem()[1].closing.aclose()

    async def _entry(self, conversation: str) -> _Open:
        if isinstance(self._source, Sandbox):
            return _Open(self._source)
        if self._shelf is None:
            await self._source.check()
            self._shelf = await asyncio.to_thread(tempfile.TemporaryDirectory, prefix="openclaw-skill-")
            atexit.register(lambda: run_sync(self.aclose()))
        if conversation not in self._open:
            idle = [key for key, entry in self._open.items() if not entry.users]
            for key in idle[: max(0, len(self._open) + 1 - MAX_OPEN)]:
                await self._shelve(key)
            start = await asyncio.to_thread(self._shelved, conversation)
            closing = AsyncExitStack()
            self._open[conversation] = _Open(
                await closing.enter_async_context(self._source.open(start)), closing
            )
        self._open.move_to_end(conversation)
        return self._open[conversation]

    async def _shelve(self, conversation: str) -> None:
        entry = self._open[conversation]
        try:
            snapshot = await entry.sandbox.snapshot()
        except SandboxError:
            return  # its own conversation will hear of that; this one has done nothing wrong
        await asyncio.to_thread(self._file(conversation).write_bytes, snapshot.archive)
        await self._open.pop(conversation).closing.aclose()

    def _shelved(self, conversation: str) -> Snapshot | None:
        file = self._file(conversation)
        return Snapshot(file.read_bytes()) if file.exists() else None

    def _file(self, conversation: str) -> Path:
        assert self._shelf is not None
        return Path(self._shelf.name, digest(conversation))

    async def _install(self, sandbox: Sandbox, skills: Sequence[Skill]) -> None:
        installed = self._installed.setdefault(sandbox, {})
        for skill in skills:
            folder = f"{SKILLS_DIR}/{skill.name}"
            if installed.get(skill.name) == skill.content:
                continue
            if skill.name in installed:
                await sandbox.exec(f"rm -rf {quote(folder)}")
            for path, data in skill.files.items():
                await sandbox.write(f"{folder}/{path}", data, executable=path in skill.executable)
            installed[skill.name] = skill.content
