"""A hard limit on money, however many calls are in flight.

A reply's length is not known until it is paid for. So each call in flight is counted at the most that it
can cost, and another starts only if the limit holds even then. Only the last call can pass the limit.
"""

import asyncio
import math
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self

from langchain_core.messages import BaseMessage
from langchain_core.messages.utils import count_tokens_approximately

from openclaw_skill.errors import BudgetExhausted
from openclaw_skill.models.prices import Tariff, Tariffs
from openclaw_skill.models.usage import Usage, UsageRow

_DENSEST = 4  # tokens for each one of the usual estimate, as in Chinese or base64
_CAUTION = 3  # times its likely cost that a call must leave beside what is kept back
_SURPRISE = 4  # times the mean call, for a server that bills more than it is sent


@dataclass(frozen=True, eq=False)
class Quote:
    """What a call will cost, as far as its prompt tells."""

    payer: tuple[str, str]  # the model and the role
    least: float
    most: float

    @classmethod
    def of(
        cls, tariff: Tariff, model: str, role: str, prompt: Sequence[BaseMessage], tools: Sequence[object]
    ) -> Self:
        tariff.require(model)
        sent = count_tokens_approximately(prompt) + len(str(tools)) // 4
        dense = _DENSEST * sent
        least = tariff.priced(UsageRow(model, role, 1, sent, 1))
        most = tariff.priced(UsageRow(model, role, 1, dense, tariff.longest_reply, cache_write_tokens=dense))
        return cls((model, role), least.cost or 0, most.cost or 0)


class Purse:
    """Any thread and any event loop may use it."""

    def __init__(self, limit: float = math.inf, kept_back: Callable[[], float] = float) -> None:
        self.limit, self.usage, self.tariffs = limit, Usage(), Tariffs()
        self._kept_back = kept_back
        self._in_flight: dict[Quote, float] = {}  # the most that each can cost
        self._waiting: list[Future[None]] = []
        self._lock = threading.Lock()

    @property
    def is_limited(self) -> bool:
        return self.limit < math.inf

    @property
    def spent(self) -> float:
        return sum(row.cost or 0 for row in self.usage.rows)

    @property
    def left(self) -> float:
        """Not counting what is kept back. Calls in flight have yet to be charged."""
        return self.limit - self.spent - self._kept_back() if self.is_limited else math.inf

    async def admit(self, quote: Quote, *, wait: bool = True) -> None:
        """Let a call start, once those in flight leave room. Charge it to `usage`, then `release` it."""
        while quote.most:
            with self._lock:
                likely, most = self._expected(quote)
                # The limit may be passed by one call, but what is kept back must not go with it.
                kept = self._kept_back()
                needed, left = (
                    min(_CAUTION * likely, most) if kept else likely,
                    self.limit - self.spent - kept,
                )
                if needed > left:
                    raise BudgetExhausted("money")
                fits = needed + sum(self._in_flight.values()) <= left
                if fits or not (wait and self._in_flight):
                    self._in_flight[quote] = most
                    return
                turn: Future[None] = Future()
                self._waiting.append(turn)
            await asyncio.wrap_future(turn)

    @asynccontextmanager
    async def paying(self, quote: Quote) -> AsyncIterator[None]:
        await self.admit(quote)
        try:
            yield
        finally:
            self.release(quote)

    def release(self, quote: Quote) -> None:
        with self._lock:
            self._in_flight.pop(quote, None)
            waiting, self._waiting = self._waiting, []
        for turn in waiting:
            if turn.set_running_or_notify_cancel():
                turn.set_result(None)

    def _expected(self, quote: Quote) -> tuple[float, float]:
        """The first call of each model and role goes alone, since nothing is known of its bills."""
        if not (seen := self.usage.counts.get(quote.payer)):
            return quote.least, math.inf
        mean = (seen.cost or 0) / max(1, seen.calls)
        return max(quote.least, mean), max(quote.most, _SURPRISE * mean)
