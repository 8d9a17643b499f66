"""One ledger for rollouts, tokens, money and time.

Work is charged the first time a run asks for it, whether or not it is already stored. So a resumed run
meets each limit at the same step as an unbroken one.
"""

import asyncio
import math
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import asynccontextmanager
from statistics import fmean

from openclaw_skill.errors import BudgetExhausted, InputError
from openclaw_skill.models import Usage
from openclaw_skill.models.purse import Purse
from openclaw_skill.rollouts.rollout import Rollout

_MARGIN = 1.5  # the final test's skill may be longer, and slower, than any seen so far


class Share:
    """Part of a budget's rollouts. What it is charged, each share above it is charged too."""

    def __init__(self, name: str, limit: float, parent: "Share | None" = None) -> None:
        self.name, self.limit, self.parent = name, limit, parent
        self.keys: set[str] = set()  # of the rollouts that it was charged for
        self._children: dict[str, Share] = {}

    def share(self, name: str, limit: float = math.inf) -> "Share":
        """The part with this name. It keeps its first limit, so a step that is run again sees the same."""
        return self._children.setdefault(name, Share(name, limit, self))

    @property
    def rollouts(self) -> int:
        return len(self.keys)

    @property
    def rollouts_left(self) -> float:
        """Within every limit above it too, and not counting those that are held back."""
        return min(share.room for share in self.lineage())

    @property
    def room(self) -> float:
        return self.limit - len(self.keys)

    def cost(self, keys: Iterable[str]) -> int:
        return len(set(keys) - self.keys)

    def charge(self, keys: Collection[str]) -> None:
        """For all of these rollouts, or with `BudgetExhausted` for none."""
        if any(share.cost(keys) > max(0, share.room) for share in self.lineage()):
            raise BudgetExhausted("rollouts")
        for share in self.lineage():
            share.keys.update(keys)

    def lineage(self) -> Iterator["Share"]:
        """This share, then those above it."""
        yield self
        if self.parent:
            yield from self.parent.lineage()


class Budget(Share):
    """The whole, which also counts tokens, money and time."""

    def __init__(
        self,
        rollouts: int | None,
        tokens: int | None,
        seconds: float | None,
        concurrency: int,
        cost: float | None = None,
    ) -> None:
        for name, limit in {"rollouts": rollouts, "tokens": tokens, "seconds": seconds, "cost": cost}.items():
            if limit is not None and not limit > 0:  # NaN too
                raise InputError(f"max_{name} must be above 0, not {limit}")
        super().__init__("", rollouts or math.inf)
        self.max_tokens = tokens or math.inf
        self.max_seconds = seconds or math.inf
        # Rollouts that are kept back with what they take: for the final test, and for a later step.
        self.reserved = self.held = 0
        self.tested: Collection[str] = ()  # the names of the final test's agents
        self.reused = 0  # of the rollouts, those that came from the store
        self.outages = 0  # rollouts that an outage left unscored
        self.purse = Purse(cost or math.inf, self._money_held)
        self.usage = self.purse.usage
        self.replayed = Usage(self.usage)
        self.interrupted = False
        self._deadlines: set[asyncio.Timeout] = set()
        self._concurrency = concurrency
        self._started = time.monotonic()
        self._promised_tokens = 0
        self._call_ended = asyncio.Event()
        self._recent: deque[Rollout] = deque(maxlen=64)

    @property
    def is_metered(self) -> bool:
        """Whether a limit can stop work that has been charged and started."""
        return min(self.max_tokens, self.max_seconds, self.purse.limit) < math.inf

    @property
    def _held(self) -> int:
        return self.reserved + self.held

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def room(self) -> float:
        return super().room - self._held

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

    def rollout_costs(self) -> list[float]:
        """What a rollout of the final test's agents has cost of late, under each set of skills."""
        costs, recent = defaultdict(list), list(self._recent)
        for rollout in [one for one in recent if one.agent in self.tested] or recent:
            costs[rollout.agent, *rollout.skills].append(rollout.cost or 0)
        return list(map(fmean, costs.values())) or [0]

    def _money_held(self) -> float:
        """At the price of the dearest skills, since any of them may be the ones that are tested."""
        return _MARGIN * self._held * max(self.rollout_costs()) if self._held else 0

    def require(self, tokens: int = 0) -> None:
        if self.interrupted:
            raise BudgetExhausted("interrupted")
        if self.purse.left < 0:
            raise BudgetExhausted("money")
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

    @asynccontextmanager
    async def timed(self) -> AsyncIterator[None]:
        """Ends the work within it when the time is up, or at `interrupt`."""
        left = self.seconds_left
        try:
            async with asyncio.timeout(None if left == math.inf else left) as deadline:
                self._deadlines.add(deadline)
                try:
                    yield
                finally:
                    self._deadlines.remove(deadline)
        except TimeoutError:
            raise BudgetExhausted("interrupted" if self.interrupted else "time") from None

    def interrupt(self) -> None:
        self.interrupted = True
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)

    def observe(self, rollout: Rollout) -> None:
        self._recent.append(rollout)

    def to_json(self) -> dict[str, object]:
        counts = {name: getattr(self, name) for name in ("rollouts", "reused", "outages")}
        return {**counts, **self.usage.to_json(self.replayed), "seconds": round(self.seconds, 2)}
