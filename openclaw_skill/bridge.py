"""Calls async code from sync code, so that nothing is written twice. Works inside a notebook's loop."""

import asyncio
import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from openclaw_skill.options import check_options

P = ParamSpec("P")
T = TypeVar("T")

_starting = threading.Lock()
_handlers: contextvars.ContextVar[list[Callable[[], bool]]] = contextvars.ContextVar("interrupt_handlers")


class _Threads(ThreadPoolExecutor):
    """For users' sync code. The usual pool has few threads, and a call that hangs in it blocks the exit."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], object]]] = SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, daemon=True).start()
        future: Future[T] = Future()
        self._calls.put((future, functools.partial(function, *args, **kwargs)))
        return future

    def _work(self) -> None:
        while True:
            _settle(*self._calls.get())
            self._idle.release()


def _settle(future: Future[Any], call: Callable[[], object]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except StopIteration:  # from a bare `next`; asyncio cannot pass it on, and would wait for ever
            future.set_exception(RuntimeError("StopIteration"))
        except BaseException as error:
            future.set_exception(error)


@functools.cache
def _threads(_pid: int) -> _Threads:
    return _Threads()


@functools.cache
def _background_loop() -> asyncio.AbstractEventLoop:
    # One loop for the life of the process: HTTP clients stay bound to the loop that first used them.
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_threads(os.getpid()))
    threading.Thread(target=_serve, args=(loop,), name="openclaw-skill", daemon=True).start()
    return loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    # These two stop a loop when a task raises them. Its caller gets them only if the loop goes on.
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """`asyncio.to_thread` for a user's code, on any loop."""
    call = _threads(os.getpid()).submit(contextvars.copy_context().run, function, *arguments)
    return await asyncio.wrap_future(call)


@contextlib.contextmanager
def on_interrupt(handler: Callable[[], bool]) -> Iterator[None]:
    """Under `run_sync`, the first Ctrl-C calls this in the waiting thread. True means: do not cancel."""
    handlers = _handlers.get([])
    handlers.append(handler)
    try:
        yield
    finally:
        handlers.remove(handler)


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine. Ctrl-C cancels it, and lets it free its sandboxes before returning."""
    with _starting:
        loop = _background_loop()
    if asyncio._get_running_loop() is loop:
        coroutine.close()
        raise RuntimeError("a blocking call was made from async code: await its async twin instead")
    finished: Future[asyncio.Task[T]] = Future()
    tasks: list[asyncio.Task[T]] = []
    handlers: list[Callable[[], bool]] = []

    def start() -> None:
        _handlers.set(handlers)
        tasks.append(loop.create_task(coroutine))
        tasks[0].add_done_callback(finished.set_result)

    loop.call_soon_threadsafe(start)
    try:
        try:
            wait([finished])
        except KeyboardInterrupt:
            waiting = list(handlers)
            if len(waiting) != 1 or not waiting[0]():  # jobs side by side have no one best so far
                raise
        return finished.result().result()
    except KeyboardInterrupt:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        wait([finished])
        raise


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """The sync twin of an async function, named like it but for the leading `a`."""
    name = function.__name__.removeprefix("a")

    @functools.wraps(function)
    def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        check_options(name, function, kwargs)
        return run_sync(function(*args, **kwargs))

    twin.__name__ = twin.__qualname__ = name
    return twin
