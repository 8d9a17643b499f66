"""Hands out E2B sandboxes. Requests for the same start state share one upload, and get forks of it.

A fork leaves no stored snapshot behind, so running sandboxes are all there is to clean up.
"""

import asyncio
import atexit
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeVar

import e2b

from openclaw_skill.errors import SandboxError
from openclaw_skill.sandboxes.base import WORKSPACE
from openclaw_skill.sandboxes.e2b.account import Account
from openclaw_skill.sandboxes.e2b.sandbox import E2BSandbox, translated
from openclaw_skill.sandboxes.e2b.settings import E2BSettings
from openclaw_skill.sandboxes.snapshot import Snapshot

T = TypeVar("T")
_MAX_FORKS = 20
Pending = asyncio.Future[E2BSandbox]


class Fleet:
    """Its coroutines run on `loop`."""

    def __init__(self, settings: E2BSettings) -> None:
        self.loop = asyncio.get_running_loop()
        self._settings = settings
        self._account = Account(settings)
        self._places = asyncio.Semaphore(settings.max_sandboxes)
        # A verifier may open a sandbox while its rollout holds one. Without places kept for that, a full
        # fleet would wait for ever.
        self._first_places = asyncio.Semaphore(settings.max_sandboxes - max(1, settings.max_sandboxes // 10))
        self._tickets: dict[object, AsyncExitStack] = {}
        self._queues: dict[str, list[Pending]] = {}
        self._renewals: dict[E2BSandbox, asyncio.Task[None]] = {}
        self._work: set[asyncio.Task[None]] = set()
        atexit.register(self._at_exit)

    def perform(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        """From any loop."""
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))

    async def acquire(self, ticket: object, start: Snapshot | None, nested: bool) -> E2BSandbox:
        """A sandbox. However this ends, `release(ticket)` undoes it."""
        held = self._tickets[ticket] = AsyncExitStack()
        for places in (self._places,) if nested else (self._first_places, self._places):
            await held.enter_async_context(places)
        request: Pending = self.loop.create_future()
        held.push_async_callback(self._give_back, request)
        key = start.digest if start else ""
        if key not in self._queues:
            self._queues[key] = []
            self._spawn(self._serve(key, start))
        self._queues[key].append(request)
        return await request

    async def release(self, ticket: object) -> None:
        if held := self._tickets.pop(ticket, None):
            await asyncio.shield(self._spawn(held.aclose()))

    async def settle(self) -> None:
        """Unless sandboxes are still in use, return once none is running or about to."""
        while self._work and not self._tickets:
            await asyncio.wait(self._work)
        await self._account.sweep(in_use=lambda: bool(self._tickets))

    async def _serve(self, key: str, start: Snapshot | None) -> None:
        """Answer the requests for one start state, those that arrive meanwhile too."""
        queue = self._queues[key]

        def waiting() -> int:
            return sum(1 for request in queue if not request.done())

        async def deliver(sandbox: E2BSandbox) -> None:
            while queue:
                if not (request := queue.pop(0)).done():
                    return request.set_result(sandbox)
            return await self._kill(sandbox)

        async def deliver_fork(fork: E2BSandbox) -> bool:
            try:
                if not self._settings.network:  # E2B does not document that a fork inherits this
                    await fork.remote.update_network({"allow_internet_access": False})
            except Exception:
                await self._kill(fork)
                return False
            await deliver(fork)
            return True

        try:
            while waiting():
                seed = await self._seed(start, lambda: waiting() > 0)
                # The seed is handed out last, while it is still untouched. Failed forks are asked for again;
                # when none starts, the next round makes a new seed.
                with suppress(Exception):
                    while waiting() > 1:
                        forks = await self._account.fork(seed.remote, lambda: min(waiting() - 1, _MAX_FORKS))
                        if not any(await asyncio.gather(*(deliver_fork(self._adopt(f)) for f in forks))):
                            break
                await deliver(seed)
        except Exception as error:
            for request in queue:
                if not request.done():
                    request.set_exception(error)
        finally:
            del self._queues[key]

    async def _seed(self, start: Snapshot | None, wanted: Callable[[], bool]) -> E2BSandbox:
        with translated("E2B did not start a sandbox"):
            seed = self._adopt(await self._account.create(wanted))
        try:
            if await seed.send(f"mkdir -p {WORKSPACE} && echo made", b"", 60) != b"made\n":
                raise SandboxError(f"the template {self._settings.template} has no room for {WORKSPACE}")
            await seed.restore(start)
        except BaseException:
            await self._kill(seed)
            raise
        return seed

    def _adopt(self, remote: e2b.AsyncSandbox) -> E2BSandbox:
        sandbox = E2BSandbox(remote, self._settings.limits)
        self._renewals[sandbox] = self.loop.create_task(self._renew(remote))
        return sandbox

    async def _renew(self, remote: e2b.AsyncSandbox) -> None:
        while True:
            await asyncio.sleep(self._settings.lifetime / 4)
            with suppress(Exception):  # there are two more chances before it expires
                await remote.set_timeout(self._settings.lifetime)

    async def _give_back(self, request: Pending) -> None:
        if not request.cancel() and not request.cancelled() and not request.exception():
            await self._kill(request.result())

    async def _kill(self, sandbox: E2BSandbox) -> None:
        self._renewals.pop(sandbox).cancel()
        await self._account.kill(sandbox.remote.sandbox_id)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self.loop.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._work.discard)
        return task

    def _at_exit(self) -> None:
        async def stop() -> None:
            await asyncio.gather(*map(self.release, list(self._tickets)))
            await self.settle()

        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(stop(), self.loop).result(timeout=90)
