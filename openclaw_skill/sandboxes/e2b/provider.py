"""Opens E2B sandboxes. The SDK is imported only when the first one is wanted."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from openclaw_skill.bridge import run_sync
from openclaw_skill.errors import FatalError, InputError, SandboxError
from openclaw_skill.sandboxes.base import Mounts, Sandbox, SandboxProvider
from openclaw_skill.sandboxes.e2b.settings import E2BSettings
from openclaw_skill.sandboxes.snapshot import Snapshot

if TYPE_CHECKING:
    from openclaw_skill.sandboxes.e2b.fleet import Fleet

_holding = ContextVar("holding_an_e2b_sandbox", default=False)


@dataclass
class E2BProvider(E2BSettings, SandboxProvider):
    """The key is read from E2B_API_KEY. The defaults fit E2B's Hobby plan."""

    _fleet: "Fleet | None" = field(default=None, init=False, repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_fleet": None}

    @property
    def identity(self) -> object:
        return ["e2b", self.template, self.network, asdict(self.limits)]

    async def check(self) -> None:
        try:
            async with self.open():
                pass
        except SandboxError as error:
            raise FatalError(str(error)) from error

    @asynccontextmanager
    async def open(
        self, start: Snapshot | None = None, *, image: str | None = None, mounts: Mounts | None = None
    ) -> AsyncIterator[Sandbox]:
        if mounts:
            raise InputError(
                "an E2B sandbox cannot mount this machine's files: use the local one or a container"
            )
        if image:
            raise SandboxError(
                f"the image {image} needs a container: use --sandbox docker or --sandbox podman"
            )
        self.limits.admit(start)
        fleet = await self._connect()
        nested, ticket = _holding.get(), object()
        _holding.set(True)
        try:
            yield await fleet.perform(fleet.acquire(ticket, start, nested))
        finally:
            _holding.set(nested)
            await asyncio.shield(fleet.perform(fleet.release(ticket)))

    async def aclose(self) -> None:
        if self._fleet:
            await self._fleet.perform(self._fleet.settle())

    async def _connect(self) -> "Fleet":
        if self._fleet is None:
            if not find_spec("e2b"):
                raise FatalError("E2B sandboxes need its SDK: pip install 'openclaw-skill[e2b]'")
            # The fleet lives on the shared background loop. There every caller's loop can share its limits,
            # and a Ctrl-C that cancels all of a caller's tasks does not cancel the clean-up.
            await asyncio.to_thread(run_sync, self._make_fleet())
        assert self._fleet is not None
        return self._fleet

    async def _make_fleet(self) -> None:
        from openclaw_skill.sandboxes.e2b.fleet import Fleet

        self._fleet = self._fleet or Fleet(self)
