"""Simulated time, so that a timing is a run's critical path, whatever else the machine is doing."""

import asyncio
import heapq
import selectors


class _Skipping(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            return super().select()
        self.now += timeout
        return super().select(0)


class SimulatedLoop(asyncio.SelectorEventLoop):
    """Where another loop would sleep, this one moves its clock on."""

    def __init__(self):
        self.clock = _Skipping()
        super().__init__(self.clock)

    def time(self):
        return self.clock.now

    def run_in_executor(self, executor, function, *arguments):
        """At once, or the clock would run on while a thread works."""
        future = self.create_future()
        future.set_result(function(*arguments))
        return future


def simulate(coroutine):
    with asyncio.Runner(loop_factory=SimulatedLoop) as runner:
        return runner.run(coroutine)


def makespan(durations, workers):
    """How long these calls take, if each starts as soon as a worker is free."""
    free = [0.0] * workers
    for duration in durations:
        heapq.heapreplace(free, free[0] + duration)
    return max(free)
