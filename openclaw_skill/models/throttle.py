"""How many calls a server gets at once, and when. A rate limit halves that, and each reply adds one."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from openclaw_skill.errors import FatalError
from openclaw_skill.models.failures import Patience, is_rate_limit, retry_after
from openclaw_skill.redaction import describe

# In units of `Patience.first_delay`: by default a second, and the minute that most limits are set for.
_FIRST_PAUSE, _PERIOD = 10, 600
_GROWTH = 1.5


class Throttle:
    def __init__(self, subject: str, concurrency: int, patience: Patience) -> None:
        self._subject, self._most, self._patience = subject, concurrency, patience
        self._allowed, self._running = concurrency, 0
        self._queue = asyncio.Lock()  # first come, first served
        self._freed = asyncio.Event()
        self._paused_at = self._paused_until = -1.0
        self._fruitless_pauses = 0
        self._answered: deque[float] = deque()  # when those of the last period were sent

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[float]:
        """Waits for a turn, and gives the time at which it came."""
        async with self._queue:
            while (pause := self._paused_until - _now()) > 0 or self._running >= self._allowed:
                self._freed.clear()
                await (asyncio.sleep(pause) if pause > 0 else self._freed.wait())
            self._running += 1
        try:
            yield _now()
        finally:
            self._running -= 1
            self._freed.set()

    def answered(self, sent: float) -> None:
        self._answered.append(sent)
        self._forget_old()
        if sent >= self._paused_at:
            self._fruitless_pauses, self._allowed = 0, min(self._most, self._allowed + 1)

    def failed(self, sent: float, error: Exception) -> bool:
        """Notes what the server asked for, and tells if it was a rate limit. Raises if that does not lift."""
        pause, is_limit = min(retry_after(error), self._patience.longest_pause), is_rate_limit(error)
        if is_limit and sent >= self._paused_at:  # the calls that were already out tell nothing new
            if self._fruitless_pauses >= self._patience.pauses:
                raise FatalError(
                    f"the rate limit of {self._subject} has not lifted; run again later: {describe(error)}"
                )
            pause = max(pause, self._back_off())
            self._fruitless_pauses += 1
            self._paused_at, self._allowed = _now(), max(1, min(self._allowed, self._running) // 2)
        self._paused_until = max(self._paused_until, _now() + pause)
        return is_limit

    def _back_off(self) -> float:
        """Longer each time, but not past the moment at which a call stops counting against the limit."""
        unit = self._patience.first_delay
        self._forget_old()
        oldest = min(self._answered, default=_now())
        periods_end = max(oldest + _PERIOD * unit - _now(), 0) + unit
        return min(_FIRST_PAUSE * unit * _GROWTH**self._fruitless_pauses, periods_end)

    def _forget_old(self) -> None:
        while self._answered and self._answered[0] <= _now() - _PERIOD * self._patience.first_delay:
            self._answered.popleft()


def _now() -> float:
    return asyncio.get_running_loop().time()
