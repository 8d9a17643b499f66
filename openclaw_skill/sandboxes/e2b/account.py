"""Requests that start and stop sandboxes, kept within the plan's rate limit."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar
from uuid import uuid4

import e2b

from openclaw_skill.errors import FatalError
from openclaw_skill.sandboxes.e2b.settings import E2BSettings

T = TypeVar("T")
_PATIENCE = 300  # seconds of 429s and 503s after which a start fails
_log = logging.getLogger(__name__)


class Account:
    def __init__(self, settings: E2BSettings) -> None:
        self._settings = settings
        self._connection = e2b.ConnectionConfig().get_api_params()
        if not self._connection["api_key"]:
            raise FatalError("E2B sandboxes need a key: set E2B_API_KEY")
        self._label = {"openclaw-skill": uuid4().hex}
        self._next_start = 0.0
        self._in_doubt = False  # whether a failed request may have left a sandbox running

    async def create(self, wanted: Callable[[], bool]) -> e2b.AsyncSandbox:
        key = uuid4().hex  # the same for each try, so that a lost reply does not start a second sandbox
        settings = self._settings
        try:
            return await self._paced(
                wanted,
                lambda: e2b.AsyncSandbox.create(
                    settings.template,
                    timeout=settings.lifetime,
                    metadata=self._label,
                    allow_internet_access=settings.network,
                    idempotency_key=key,
                    **self._connection,
                ),
            )
        except e2b.SandboxException as error:
            if error.status_code in (400, 403, 404):
                raise FatalError(f"E2B cannot start the template {settings.template}: {error}") from error
            raise

    async def fork(self, source: e2b.AsyncSandbox, count: Callable[[], int]) -> list[e2b.AsyncSandbox]:
        """The forks that started, which may be fewer than `count()`, asked when the request's turn comes."""
        forks = await self._paced(lambda: count() > 0, lambda: source.fork(self._settings.lifetime, count()))
        return [fork for fork in forks if not isinstance(fork, Exception)]

    async def kill(self, sandbox_id: str) -> None:
        try:
            await e2b.AsyncSandbox.kill(sandbox_id, **self._connection)
        except Exception:
            self._in_doubt = True
            _log.warning("E2B sandbox %s could not be stopped; it expires by itself", sandbox_id)

    async def sweep(self, in_use: Callable[[], bool]) -> None:
        """Stop sandboxes that carry our label although nothing here holds them."""
        if not self._in_doubt:
            return
        try:
            pages = e2b.AsyncSandbox.list(e2b.SandboxQuery(metadata=self._label), **self._connection)
            strays = []
            while pages.has_next:
                strays += await pages.next_items()
            if not in_use():
                self._in_doubt = False
                await asyncio.gather(*(self.kill(stray.sandbox_id) for stray in strays))
        except Exception as error:
            _log.warning("E2B sandboxes may be left (%s); they expire by themselves", error)

    async def _paced(self, wanted: Callable[[], bool], request: Callable[[], Awaitable[T]]) -> T:
        interval = pause = 1 / self._settings.starts_per_second
        deadline = time.monotonic() + _PATIENCE
        while True:
            while wanted() and (wait := self._next_start - time.monotonic()) > 0:
                await asyncio.sleep(min(wait, 0.25))
            if not wanted():
                raise InterruptedError("nobody is waiting for this sandbox any more")
            self._next_start = time.monotonic() + interval
            try:
                return await request()
            except (e2b.RateLimitException, e2b.ServiceBusyException):
                # Other processes may be using the same plan, so all of ours wait longer.
                if time.monotonic() > deadline:
                    raise
                pause = min(pause * 2, 15)
                self._next_start = time.monotonic() + pause
            except Exception as error:
                self._in_doubt |= not isinstance(error, e2b.AuthenticationException)
                raise
