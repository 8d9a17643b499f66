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
from weakref import WeakValueDictionary

from openclaw_skill.agents.conversations import Tickets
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
    installed: dict[str, str] = field(default_factory=dict)
    installing: asyncio.Lock = field(default_factory=asyncio.Lock)
    users: int = 0


class Workspaces:
    """Beyond `MAX_OPEN`, the longest idle sandbox is closed, and its workspace waits in a temporary file.

    No conversation waits for another's work. A sandbox that was opened by the caller serves them all.
    Use it from `run_sync`'s loop only.
    """

    def __init__(self, sandbox: SandboxLike) -> None:
        self.tickets = Tickets()
        self._source = _Open(sandbox) if isinstance(sandbox, Sandbox) else resolve_sandbox(sandbox)
        self._open: OrderedDict[str, _Open] = OrderedDict()
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._shelving: dict[str, asyncio.Task[None]] = {}
        self._shelf: tempfile.TemporaryDirectory[str] | None = None
        self._starting = asyncio.Lock()

    @asynccontextmanager
    async def use(self, conversation: str, skills: Sequence[Skill]) -> AsyncIterator[Sandbox]:
        """The conversation's sandbox, with the files of these skills in it."""
        async with self._turn(conversation):
            entry = await self._entry(conversation)
            entry.users += 1
        try:
            async with entry.installing:
                await install_skills(entry.sandbox, skills, entry.installed)
            yield entry.sandbox
        except SandboxError:
            # Or the conversation would be stuck with a dead sandbox.
            if self._open.get(conversation) is entry:
                await self._open.pop(conversation).closing.aclose()
            raise
        finally:
            entry.users -= 1
            self._keep_open(MAX_OPEN)

    async def aclose(self) -> None:
        await asyncio.gather(*self._shelving.values(), return_exceptions=True)
        while self._open:
            await self._open.popitem()[1].closing.aclose()

    def _turn(self, conversation: str) -> asyncio.Lock:
        return self._turns.setdefault(conversation, asyncio.Lock())

    async def _entry(self, conversation: str) -> _Open:
        if isinstance(self._source, _Open):
            return self._source
        async with self._starting:
            if self._shelf is None:
                await self._source.check()
                self._shelf = await asyncio.to_thread(tempfile.TemporaryDirectory, prefix="openclaw-skill-")
                atexit.register(lambda: run_sync(self.aclose()))
        if conversation not in self._open:
            self._keep_open(MAX_OPEN - 1)
            start = await asyncio.to_thread(self._shelved, conversation)
            closing = AsyncExitStack()
            self._open[conversation] = _Open(
                await closing.enter_async_context(self._source.open(start)), closing
            )
        self._open.move_to_end(conversation)
        return self._open[conversation]

    def _keep_open(self, most: int) -> None:
        staying = [key for key in self._open if key not in self._shelving]
        idle = [key for key in staying if not self._open[key].users]
        for key in idle[: max(0, len(staying) - most)]:
            self._shelving[key] = asyncio.create_task(self._shelve(key))

    async def _shelve(self, conversation: str) -> None:
        try:
            async with self._turn(conversation):
                if (entry := self._open.get(conversation)) and not entry.users:
                    snapshot = await entry.sandbox.snapshot()
                    await asyncio.to_thread(self._file(conversation).write_bytes, snapshot.archive)
                    await self._open.pop(conversation).closing.aclose()
        except SandboxError:
            pass  # it stays open, and its own conversation will hear of that
        finally:
            del self._shelving[conversation]

    def _shelved(self, conversation: str) -> Snapshot | None:
        file = self._file(conversation)
        return Snapshot(file.read_bytes()) if file.exists() else None

    def _file(self, conversation: str) -> Path:
        assert self._shelf is not None
        return Path(self._shelf.name, digest(conversation))


async def install_skills(sandbox: Sandbox, skills: Sequence[Skill], installed: dict[str, str]) -> None:
    """Write the files of the skills that are not there yet. `installed` has their contents by name."""
    for skill in skills:
        folder = f"{SKILLS_DIR}/{skill.name}"
        if installed.get(skill.name) == skill.content:
            continue
        if skill.name in installed:
            await sandbox.exec(f"rm -rf {quote(folder)}")
        for path, data in skill.files.items():
            await sandbox.write(f"{folder}/{path}", data, executable=path in skill.executable)
        installed[skill.name] = skill.content
