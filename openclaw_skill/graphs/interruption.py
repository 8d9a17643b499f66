"""The first Ctrl-C of a learner stops its spending, saves its best so far, and offers the final test."""

import asyncio
import sys
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from openclaw_skill.bridge import on_interrupt
from openclaw_skill.graphs.method import Job, Learner
from openclaw_skill.graphs.saving import UNPROVEN, save_skills
from openclaw_skill.graphs.verdict import with_provenance
from openclaw_skill.rollouts import Json
from openclaw_skill.terminal import can_ask

_WIND_DOWN_SECONDS = 60


class Interruption:
    """`_handle` runs in the thread that got the Ctrl-C, and all else on the job's loop."""

    def __init__(self, job: Job[Any]) -> None:
        self._job, self._loop = job, asyncio.get_running_loop()
        self._is_learning = True
        self._has_best: Future[bool] = Future()
        self._go_on = asyncio.Event()

    @contextmanager
    def watching(self) -> Iterator[None]:
        if not isinstance(self._job.method, Learner):
            yield
            return
        try:
            with on_interrupt(self._handle):
                yield
        except Exception:
            if not self._job.run.budget.interrupted:
                raise
            self._has_best.set_result(False)  # the method had nothing to end with
            raise asyncio.CancelledError from None
        finally:
            self._is_learning = False

    async def offer(self, outcome: Json) -> None:
        """Returns if the job is to go on to its final test. Otherwise the interrupted thread cancels it."""
        job, run = self._job, self._job.run
        if not run.budget.interrupted:
            return
        try:
            best = job.method.best(job, outcome)
            if is_new := set(best) != set(job.skills):
                save_skills(run.store, with_provenance(job.skills, best, job.tasks, job.agents), UNPROVEN)
                run.say(f"The best skills so far are unproven, and saved in {run.store.folder / UNPROVEN}")
            else:
                run.say("Nothing has been learned so far")
        except BaseException:
            self._has_best.set_result(False)
            raise
        self._has_best.set_result(is_new)
        await self._go_on.wait()
        await run.go_on()

    def _stop(self) -> None:
        if self._is_learning:
            self._job.run.interrupt()
        else:
            self._has_best.set_result(False)

    def _handle(self) -> bool:
        self._loop.call_soon_threadsafe(self._stop)
        with suppress(TimeoutError, EOFError):
            if self._has_best.result(_WIND_DOWN_SECONDS) and self._wants_test():
                self._loop.call_soon_threadsafe(self._go_on.set)
                return True
        return False

    def _wants_test(self) -> bool:
        run = self._job.run
        if run.on_interrupt != "ask" or not can_ask():
            return run.on_interrupt == "test"
        question = f"Finish with the final test, of up to {run.budget.reserved:,} rollouts? [Y/n] "
        print(question, end="", file=sys.stderr, flush=True)  # stdout may be JSON
        return input().strip().lower() in ("", "y", "yes")
