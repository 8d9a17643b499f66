"""Time limits on an agent's or a verifier's own work. Waiting for a model in an outage is not its fault."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

_SHORTEST_SLEEP = 0.05
_current: ContextVar["Stopwatch | None"] = ContextVar("stopwatch", default=None)


class Stopwatch:
    """Runs except while something else is waited for. Any thread may pause it."""

    def __init__(self, seconds: float, longest_wait: float = math.inf) -> None:
        self.seconds, self.longest_wait = seconds, longest_wait
        self.ran_out = self.waited_too_long = False
        self._used, self._since = 0.0, time.monotonic()  # since it last stopped or started
        self._waits: set[object] = set()
        self._lock = threading.Lock()

    def pause(self, cause: object) -> None:
        with self._lock:
            if not self._waits:
                now = time.monotonic()
                self._used, self._since = self._used + now - self._since, now
            self._waits.add(cause)

    def resume(self, cause: object) -> None:
        with self._lock:
            if self._waits == {cause}:
                self._since = time.monotonic()
            self._waits.discard(cause)

    @asynccontextmanager
    async def limit(self) -> AsyncIterator[None]:
        """As `asyncio.timeout`. Afterwards, `ran_out` or `waited_too_long` tells if it ended the block."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            with self._lock:
                lap = time.monotonic() - self._since
                worked, waited = (self._used, lap) if self._waits else (self._used + lap, 0)
            self.ran_out, self.waited_too_long = worked >= self.seconds, waited >= self.longest_wait
            if self.ran_out or self.waited_too_long:
                timeout.reschedule(loop.time())
            else:
                left = min(self.seconds - worked, self.longest_wait - waited)
                timer = loop.call_later(max(left, _SHORTEST_SLEEP), check)

        async with asyncio.timeout(None) as timeout:
            timer = loop.call_later(min(self.seconds, self.longest_wait), check)
            token = _current.set(self)
            try:
                yield
            finally:
                timer.cancel()
                _current.reset(token)


@contextmanager
def off_the_clock() -> Iterator[None]:
    """For work with limits of its own, such as a call to one of the run's models."""
    if (watch := _current.get()) is None:
        yield
        return
    watch.pause(cause := object())
    try:
        yield
    finally:
        watch.resume(cause)
