"""Where a rollout's work is done: in this process, unless the run names a Ray cluster."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

from openclaw_skill.errors import SandboxError
from openclaw_skill.models import ModelPool
from openclaw_skill.rollouts.execution import Outcome, Work, execute
from openclaw_skill.sandboxes import SandboxProvider


class Executor(Protocol):
    async def perform(self, work: Work) -> Outcome: ...

    async def aclose(self) -> None: ...


class LocalExecutor:
    """Checks models, sandbox and agent lazily, so that replaying a finished run needs none of them."""

    def __init__(self, models: ModelPool, sandboxes: SandboxProvider) -> None:
        self._models, self._sandboxes = models, sandboxes
        self._checks: dict[object, asyncio.Future[None]] = {}

    async def perform(self, work: Work) -> Outcome:
        return await execute(work, self._models, self._sandboxes, self._check)

    async def _check(self, work: Work) -> None:
        agent, image = work.request.agent, work.request.task.image
        await self._models.ready()
        if work.needs_sandbox:
            await self._once("sandbox", self._sandboxes.check)
        await self._once((work.agent_key, image), lambda: agent.check(self._sandboxes, image))

    async def _once(self, subject: object, check: Callable[[], Awaitable[None]]) -> None:
        known = self._checks.get(subject)
        # A sandbox that did not start says nothing of the subject, and the next one may.
        if known is None or (known.done() and isinstance(known.exception(), SandboxError)):
            known = self._checks[subject] = asyncio.ensure_future(check())
        await asyncio.shield(known)

    async def aclose(self) -> None:
        for check in self._checks.values():
            check.cancel()
        await asyncio.gather(*self._checks.values(), return_exceptions=True)
        await self._sandboxes.aclose()
