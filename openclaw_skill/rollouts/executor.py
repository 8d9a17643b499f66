"""Where a rollout's work is done: in this process, unless the run names a Ray cluster."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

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
        self._checks: dict[str, asyncio.Future[None]] = {}

    async def perform(self, work: Work) -> Outcome:
        await self._models.ready()
        if work.needs_sandbox:
            await self._once("sandbox", self._sandboxes.check)
        await self._once(work.agent_key, lambda: work.request.agent.check(self._sandboxes))
        return await execute(work, self._models, self._sandboxes)

    async def _once(self, subject: str, check: Callable[[], Awaitable[None]]) -> None:
        if subject not in self._checks:
            self._checks[subject] = asyncio.ensure_future(check())
        await asyncio.shield(self._checks[subject])

    async def aclose(self) -> None:
        await self._sandboxes.aclose()
