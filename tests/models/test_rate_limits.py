"""On a simulated clock, so no figure here depends on the machine."""

import asyncio
import random

import pytest

from benchmarks.providers import rate_limits
from benchmarks.providers.rate_limits import Bucket, FixedWindow, Limited, SlidingWindow, SmallBucket
from benchmarks.skillopt.clock import simulate
from openclaw_skill import Task, aevaluate
from openclaw_skill.errors import FatalError
from tests.support.models import Scripted


@pytest.mark.parametrize(
    ("limiter", "tells_wait", "latency"),
    [(SlidingWindow, False, 1), (FixedWindow, True, 10), (Bucket, True, 1), (SmallBucket, False, 10)],
)
def test_at_25_requests_a_minute_200_tasks_are_scored_in_little_over_the_least_time(
    limiter, tells_wait, latency
):
    scored, over_least, _ = simulate(rate_limits.measure(limiter(), tells_wait, latency))
    assert scored == 200
    assert 0.98 < over_least < 1.2


def test_a_limit_that_never_lifts_stops_the_run_and_the_next_one_goes_on(out):
    class Closing:
        left = 3

        def wait(self, now):
            self.left -= 1
            return 0 if self.left >= 0 else 1

    async def right(_):
        return True

    async def run_until_stopped():
        with pytest.raises(FatalError, match="has not lifted"):
            await aevaluate(tasks, model, out=out)
        return asyncio.get_running_loop().time()

    tasks = [Task(f"Is {n} a number?", verifier=right) for n in range(8)]
    model = Limited(limiter=Closing(), tells_wait=False, latency=0.1, dice=random.Random(0))
    assert 10 * 60 < simulate(run_until_stopped()) < 30 * 60
    model.limiter.left = 5
    assert simulate(aevaluate(tasks, model, out=out)).scored == 8


def test_replies_that_are_on_their_way_when_credit_ends_are_kept(out):
    class NoCredit(Exception):
        status_code = 402

    async def script(messages):
        if messages[-1].text == "Task 3" and not paid:
            await asyncio.sleep(1)
            raise NoCredit
        await asyncio.sleep(5)
        return "Done."

    async def right(_):
        return True

    tasks, model, paid = [Task(f"Task {n}", verifier=right) for n in range(8)], Scripted(script=script), False
    with pytest.raises(FatalError, match="has no credit"):
        simulate(aevaluate(tasks, model, out=out, concurrency=4))
    assert len(model.calls) == 4
    paid = True
    assert simulate(aevaluate(tasks, model, out=out, concurrency=4)).scored == 8
    assert len(model.calls) == 4 + 5
