"""A first-in, first-out queue with bounded concurrency, which a fatal error empties at once."""

import asyncio
import contextvars
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from langchain_core.runnables.config import var_child_runnable_config

from openclaw_skill.errors import BudgetExhausted

T = TypeVar("T")


class Workers(Generic[T]):
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._waiting: deque[tuple[asyncio.Future[T], contextvars.Context, Any, Any]] = deque()
        self._running: dict[asyncio.Task[T], asyncio.Future[T]] = {}
        self._fatal: BaseException | None = None

    def submit(self, function: Callable[..., Awaitable[T]], *arguments: object) -> asyncio.Future[T]:
        if self._fatal:
            raise self._fatal
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        # Work that inherited the calling graph's config would write to its checkpointer and its stream.
        context = contextvars.copy_context()
        context.run(var_child_runnable_config.set, None)
        self._waiting.append((future, context, function, arguments))
        if len(self._waiting) == 1:
            asyncio.get_running_loop().call_soon(self._fill)
        return future

    def _fill(self) -> None:
        # One start per turn of the loop. Started all at once, they would stay in lockstep, and each
        # wave of calls would wait until the whole wave before it had been processed.
        if self._waiting and len(self._running) < self._concurrency:
            asyncio.get_running_loop().call_soon(self._fill)
            future, context, function, arguments = self._waiting.popleft()
            task = asyncio.create_task(function(*arguments), context=context)
            self._running[task] = future
            task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[T]) -> None:
        future = self._running.pop(task)
        error = (self._fatal or asyncio.CancelledError()) if task.cancelled() else task.exception()
        if error is None:
            future.set_result(task.result())
        else:
            _fail(future, error)
            if not isinstance(error, BudgetExhausted):
                self.stop(error)
        self._fill()

    def stop(self, error: BaseException) -> None:
        if self._fatal:
            return  # cancelling twice would interrupt the clean-up of sandboxes
        self._fatal = error
        while self._waiting:
            _fail(self._waiting.popleft()[0], error)
        for task in self._running:
            task.cancel()

    async def aclose(self) -> None:
        self.stop(asyncio.CancelledError())
        await asyncio.gather(*self._running, return_exceptions=True)


def _fail(future: asyncio.Future[T], error: BaseException) -> None:
    if isinstance(error, asyncio.CancelledError):
        future.cancel()
    else:
        future.set_exception(error)
        future.exception()  # many futures share one error, and only the first gets awaited
