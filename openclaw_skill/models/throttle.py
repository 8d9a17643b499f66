"""How many calls a server gets at once, and when. A rate limit halves that, and each reply adds one."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from openclaw_skill.errors import FatalError
from openclaw_skill.models.failures import Patience, is_rate_limit, retry_after
from openclaw_skill.redaction import describe

# In units of `Patience.first_delay`: by default a second, and the minute that most limits are set for.
_FIRST_PAUSE, _PERIOD = 10, 600
_GROWTH = 1.5


class Throttle:
    def __init__(self, subject: str, concurrency: int, patience: Patience) -> None:
        self._subject, self._most, self._patience = subject, concurrency, patience
        self._allowed, self._running, self._draining = concurrency, 0, 0
        self._queue = asyncio.Lock()  # first come, first served
        self._freed = asyncio.Event()
        self._slowed_at = self._paused_at = self._paused_until = self._periods_end = -math.inf
        self._fruitless_pauses = 0
        self._answered: deque[float] = deque()  # when those of the last period were sent

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[float]:
        """Waits for a turn, and gives the time at which it came."""
        async with self._queue:
            while (
                (pause := self._paused_until - _now()) > 0 or self._running >= self._allowed or self._draining
            ):
                self._freed.clear()
                await (asyncio.sleep(pause) if pause > 0 else self._freed.wait())
            self._running += 1
            if self._fruitless_pauses:  # a refusal comes at once, so each call can wait to see the last one's
                self._paused_until = _now() + _FIRST_PAUSE * self._patience.first_delay
        try:
            yield _now()
        finally:
            self._running -= 1
            self._freed.set()

    async def drain(self) -> None:
        """Starts no call until those that are out have ended. A run that stops would lose their replies."""
        self._draining += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PERIOD * self._patience.first_delay):
                    while self._running:
                        self._freed.clear()
                        await self._freed.wait()
        finally:
            self._draining -= 1
            self._freed.set()

    def answered(self, sent: float) -> None:
        self._answered.append(sent)
        self._forget_old()
        self._allowed = min(self._most, self._allowed + 1)
        if sent >= self._slowed_at:
            self._fruitless_pauses = 0

    def failed(self, sent: float, error: Exception) -> bool:
        """Notes what the server asked for, and tells if it was a rate limit. Raises if that does not lift."""
        pause, is_limit = min(retry_after(error), self._patience.longest_pause), is_rate_limit(error)
        if is_limit and sent >= self._paused_at:  # the calls that were already out tell nothing new
            if self._fruitless_pauses >= self._patience.pauses:
                raise FatalError(
                    f"the rate limit of {self._subject} has not lifted; run again later: {describe(error)}"
                )
            if not self._fruitless_pauses:
                self._slow_down()
            pause, self._paused_at = max(pause, self._back_off()), _now()
            self._fruitless_pauses += 1
        self._paused_until = max(self._paused_until, _now() + pause)
        return is_limit

    def _slow_down(self) -> None:
        self._slowed_at, self._allowed = _now(), max(1, self._allowed // 2)
        self._forget_old()
        self._periods_end = min(self._answered, default=_now()) + (_PERIOD + 1) * self._patience.first_delay

    def _back_off(self) -> float:
        """Longer each time, but not past the moment at which our oldest call stops counting."""
        longer = min(_FIRST_PAUSE * _GROWTH**self._fruitless_pauses, _PERIOD) * self._patience.first_delay
        return min(longer, left) if (left := self._periods_end - _now()) > 0 else longer

    def _forget_old(self) -> None:
        while self._answered and self._answered[0] <= _now() - _PERIOD * self._patience.first_delay:
            self._answered.popleft()


def _now() -> float:
    return asyncio.get_running_loop().time()
