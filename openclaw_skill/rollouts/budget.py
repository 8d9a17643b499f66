"""One ledger for rollouts, tokens and time.

Work is charged the first time a run asks for it, whether or not it is already stored. So a resumed run
meets each limit at the same step as an unbroken one.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from statistics import fmean

from openclaw_skill.errors import BudgetExhausted, InputError
from openclaw_skill.models import Usage
from openclaw_skill.rollouts.rollout import Rollout

_MARGIN = 1.5  # the final test's skill may be longer, and slower, than any seen so far


class Budget:
    def __init__(
        self, rollouts: int | None, tokens: int | None, seconds: float | None, concurrency: int
    ) -> None:
        for name, limit in {"rollouts": rollouts, "tokens": tokens, "seconds": seconds}.items():
            if limit is not None and not limit > 0:  # NaN too
                raise InputError(f"max_{name} must be above 0, not {limit}")
        self.max_rollouts = rollouts or math.inf
        self.max_tokens = tokens or math.inf
        self.max_seconds = seconds or math.inf
        self.rollouts = 0
        self.reused = self.reused_calls = 0  # of the rollouts and calls, those that came from the store
        self.outages = 0  # rollouts that an outage left unscored
        self.usage = Usage()
        self._concurrency = concurrency
        self._started = time.monotonic()
        self._held = 0
        self._promised_tokens = 0
        self._call_ended = asyncio.Event()
        self._recent: deque[Rollout] = deque(maxlen=64)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def rollouts_left(self) -> float:
        """Not counting those that are held back."""
        return self.max_rollouts - self.rollouts - self._held

    @property
    def seconds_left(self) -> float:
        if self.max_seconds == math.inf:
            return math.inf
        each = fmean([rollout.seconds for rollout in self._recent] or [0])
        return self.max_seconds - self.seconds - _MARGIN * each * math.ceil(self._held / self._concurrency)

    @property
    def tokens_left(self) -> float:
        """Not counting those that are held back. Calls in flight have yet to be charged."""
        if self.max_tokens == math.inf:
            return math.inf
        held = _MARGIN * self.rollout_tokens * self._held
        return self.max_tokens - self.usage.tokens - held

    @property
    def rollout_tokens(self) -> float:
        """What a rollout has cost of late."""
        return fmean([rollout.tokens for rollout in self._recent] or [0])

    def hold(self, rollouts: int) -> None:
        """Keep back this many rollouts, with their tokens and time, in place of any earlier hold."""
        self._held = rollouts

    def require(self, rollouts: int = 0, tokens: int = 0) -> None:
        if rollouts and rollouts > self.rollouts_left:
            raise BudgetExhausted("rollouts")
        if tokens > self.tokens_left:
            raise BudgetExhausted("tokens")
        if self.seconds_left <= 0:
            raise BudgetExhausted("time")

    @asynccontextmanager
    async def promise(self, tokens: int) -> AsyncIterator[None]:
        """Count a call's tokens while it is in flight, so that concurrent calls cannot overspend."""
        # Estimates are high, so a call that does not fit beside the others may well fit after them.
        while tokens <= self.tokens_left < tokens + self._promised_tokens:
            await self._call_ended.wait()
        self.require(tokens=tokens)
        self._promised_tokens += tokens
        try:
            yield
        finally:
            self._promised_tokens -= tokens
            self._call_ended.set()
            self._call_ended.clear()

    def observe(self, rollout: Rollout) -> None:
        self._recent.append(rollout)

    def to_json(self) -> dict[str, object]:
        counts = {name: getattr(self, name) for name in ("rollouts", "reused", "reused_calls", "outages")}
        return {**counts, **self.usage.to_json(), "seconds": round(self.seconds, 2)}
