"""Calls async code from sync code, so that nothing is written twice. Works inside a notebook's loop."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_starting = threading.Lock()


@functools.cache
def _background_loop() -> asyncio.AbstractEventLoop:
    # One loop for the life of the process: HTTP clients stay bound to the loop that first used them.
    loop = asyncio.new_event_loop()
    # Users' sync agents and tools each hold a thread, and the default allows only four more than the cores.
    loop.set_default_executor(ThreadPoolExecutor(1024))
    threading.Thread(target=_serve, args=(loop,), name="openclaw-skill", daemon=True).start()
    return loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    # These two stop a loop when a task raises them. Its caller gets them only if the loop goes on.
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """`asyncio.to_thread` for a user's code. That waits for ever if a bare `next` raises StopIteration."""

    def call() -> T:
        try:
            return function(*arguments)
        except StopIteration as error:
            raise RuntimeError("StopIteration") from error

    return await asyncio.to_thread(call)


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine. Ctrl-C cancels it, and lets it free its sandboxes before returning."""
    with _starting:
        loop = _background_loop()
    if asyncio._get_running_loop() is loop:
        coroutine.close()
        raise RuntimeError("a blocking call was made from async code: await its async twin instead")
    finished: Future[asyncio.Task[T]] = Future()
    tasks: list[asyncio.Task[T]] = []

    def start() -> None:
        tasks.append(loop.create_task(coroutine))
        tasks[0].add_done_callback(finished.set_result)

    loop.call_soon_threadsafe(start)
    try:
        return finished.result().result()
    except KeyboardInterrupt:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        wait([finished])
        raise


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """The sync twin of an async function."""

    @functools.wraps(function)
    def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        return run_sync(function(*args, **kwargs))

    return twin
