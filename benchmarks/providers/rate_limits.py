"""200 tasks at 25 requests a minute, on a simulated clock, under each way of counting a minute.

python -m benchmarks.providers.rate_limits
"""

import asyncio
import itertools
import math
import random
import tempfile
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from benchmarks.skillopt.clock import simulate
from openclaw_skill import Task, aevaluate

TASKS, LIMIT, MINUTE = 200, 25, 60


@dataclass
class SlidingWindow:
    """`wait` admits a request and gives 0, or else the seconds until it would."""

    counted: list[float] = field(default_factory=list)
    least_seconds = (TASKS / LIMIT - 1) * MINUTE

    def wait(self, now):
        self.counted = [then for then in self.counted if self.expiry(then) > now]
        if len(self.counted) >= LIMIT:
            return self.expiry(self.counted[-LIMIT]) - now
        self.counted.append(now)
        return 0

    def expiry(self, then):
        return then + MINUTE


class FixedWindow(SlidingWindow):
    def expiry(self, then):
        return (then // MINUTE + 1) * MINUTE


class CountedRefusals(SlidingWindow):
    """Refused requests count against the limit too, as OpenAI says of its own."""

    def wait(self, now):
        if super().wait(now):
            self.counted.append(now)
            return self.expiry(self.counted[-LIMIT]) - now
        return 0


@dataclass
class Bucket:
    """Refills steadily, as Anthropic's does."""

    full_at: float = 0
    size = LIMIT

    @property
    def least_seconds(self):
        return (TASKS - self.size) * MINUTE / LIMIT

    def wait(self, now):
        full_at = max(self.full_at, now) + MINUTE / LIMIT
        if (excess := full_at - now - self.size * MINUTE / LIMIT) > 1e-9:
            return excess
        self.full_at = full_at
        return 0


class SmallBucket(Bucket):
    """Allows only ten seconds' worth at once, as Azure does."""

    size = 4


LIMITERS = (SlidingWindow, FixedWindow, Bucket, SmallBucket, CountedRefusals)


class TooManyRequests(Exception):
    def __init__(self, headers):
        self.response = SimpleNamespace(status_code=429, headers=headers)


class Limited(BaseChatModel):
    limiter: Any
    tells_wait: bool
    latency: float
    dice: Any
    refusals: int = 0

    @property
    def _llm_type(self):
        return "simulated"

    @property
    def _identifying_params(self):
        return {"model": "limited"}

    def _generate(self, *_, **__):
        raise NotImplementedError

    async def _agenerate(self, messages, *_, **__):
        if wait := self.limiter.wait(asyncio.get_running_loop().time()):
            self.refusals += 1
            await asyncio.sleep(0.05)
            raise TooManyRequests({"retry-after": str(math.ceil(wait))} if self.tells_wait else {})
        await asyncio.sleep(self.latency * self.dice.uniform(0.5, 1.5))
        return ChatResult(generations=[ChatGeneration(message=AIMessage("yes"))])


async def _agrees(attempt):
    """Async, since the simulated clock does not wait for a thread."""
    return attempt.answer == "yes"


async def measure(limiter, tells_wait, latency):
    """Tasks scored, time over the least possible, and requests refused."""
    model = Limited(limiter=limiter, tells_wait=tells_wait, latency=latency, dice=random.Random(0))
    with tempfile.TemporaryDirectory() as out:
        result = await aevaluate(
            [Task(f"Is {n} a number?", verifier=_agrees) for n in range(TASKS)], model, out=out
        )
    return (
        result.scored,
        asyncio.get_running_loop().time() / (limiter.least_seconds + latency),
        model.refusals,
    )


if __name__ == "__main__":
    print("limit | Retry-After | seconds a reply | scored | time over the least | refused")
    for kind, tells_wait, latency in itertools.product(LIMITERS, (True, False), (1, 10)):
        scored, ratio, refusals = simulate(measure(kind(), tells_wait, latency))
        print(kind.__name__, tells_wait, latency, scored, f"{ratio:.2f}", refusals, sep=" | ", flush=True)
