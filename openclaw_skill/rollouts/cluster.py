"""Rollouts on a Ray cluster: one actor on each node runs the same executor as a single process does.

Start states travel with the work and results come back to the driver, so nodes share no disk.
"""

import asyncio
import logging
from collections import Counter
from dataclasses import replace
from typing import Any

import ray
from langchain_core.messages import AIMessage
from ray.exceptions import ActorUnschedulableError, ObjectLostError, RayActorError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from openclaw_skill.agents import Agent
from openclaw_skill.config import Config, current_config, use_config
from openclaw_skill.errors import FatalError, InputError, OpenClawSkillError
from openclaw_skill.models import ModelLike, ModelPool, Patience
from openclaw_skill.models.client import ModelCall
from openclaw_skill.models.purse import Purse
from openclaw_skill.redaction import describe
from openclaw_skill.rollouts.budget import Budget
from openclaw_skill.rollouts.execution import Outcome, Work
from openclaw_skill.rollouts.executor import LocalExecutor
from openclaw_skill.rollouts.journal import usage_of
from openclaw_skill.sandboxes import SandboxProvider

_ATTEMPTS = 4


class _Unstored:
    """A node's journal. The driver stores each rollout whole when it ends."""

    def __init__(self) -> None:
        self.purse = Purse()

    async def answer(self, call: ModelCall) -> AIMessage:
        reply = await call.send()
        if call.meter is not None:
            call.meter.add(*usage_of(call, reply, self.purse))
        return reply

    def forget(self, key: str) -> None:
        pass


class _RayWorker:
    def __init__(
        self,
        sandboxes: SandboxProvider,
        judge: ModelLike | None,
        concurrency: int,
        patience: Patience,
        config: Config,
    ) -> None:
        self._config = config
        self._judge, self._models = judge, ModelPool(_Unstored(), concurrency, patience)
        self._executor = LocalExecutor(self._models, sandboxes)
        self._agents: dict[str, Agent] = {}

    async def perform(self, work: Work) -> Outcome:
        # Each call brings its own copy of the agent; keeping the first keeps its model's connections.
        agent = self._agents.setdefault(work.agent_key, work.request.agent)
        work = replace(work, request=replace(work.request, agent=agent), judge=self._judge)
        with use_config(self._config):
            agent.register(self._models)
            return await self._executor.perform(work)

    async def aclose(self) -> None:
        await self._executor.aclose()


class RayExecutor:
    def __init__(
        self,
        address: str,
        models: ModelPool,
        sandboxes: SandboxProvider,
        judge: ModelLike | None,
        budget: Budget,
    ) -> None:
        if budget.purse.is_limited:
            raise InputError(
                "a limit on cost cannot be kept on a Ray cluster, whose nodes pay for themselves"
            )
        self._settings = sandboxes, judge, models.concurrency, models.patience, current_config()
        self._concurrency, self._budget = models.concurrency, budget
        self._actors: dict[str, Any] = {}
        self._load: Counter[str] = Counter()
        self._connected_here = not ray.is_initialized()
        if self._connected_here:
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise FatalError(f"cannot reach a Ray cluster at {address}: {describe(error)}") from None

    async def perform(self, work: Work) -> Outcome:
        lost: BaseException | None = None
        for attempt in range(_ATTEMPTS):
            await asyncio.sleep(attempt)
            try:
                async with self._budget.promise(round(self._budget.rollout_tokens)):
                    outcome = await self._send(replace(work, judge=None))
            except RayTaskError as error:
                raise error.cause if isinstance(error.cause, OpenClawSkillError) else error from None
            except (RayActorError, ActorUnschedulableError, ObjectLostError) as error:
                lost = error
            else:
                for row in outcome.rollout.usage:
                    self._budget.usage.add(*row)
                return outcome
        assert lost is not None
        raise FatalError(f"Ray lost {_ATTEMPTS} workers on task {work.request.task.id}: {describe(lost)}")

    async def _send(self, work: Work) -> Outcome:
        try:
            if not self._actors:
                self._find_nodes()
            node = min(self._actors, key=self._load.__getitem__)
            actor = self._actors[node]
            reference = actor.perform.remote(work)
        except TypeError as error:
            raise InputError(
                f"task {work.request.task.id} or its agent cannot be sent to Ray; "
                f"give models as specs, not objects: {describe(error.__cause__ or error)}"
            ) from None
        self._load[node] += 1
        try:
            return await reference
        except (RayActorError, ActorUnschedulableError):
            if self._actors.get(node) is actor:
                del self._actors[node]
                self._find_nodes()
            raise
        finally:
            self._load[node] -= 1

    def _find_nodes(self) -> None:
        nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        if not nodes:
            raise FatalError("the Ray cluster has no live node with a CPU")
        actor_class: Any = ray.remote(_RayWorker)
        for node in set(nodes) - self._actors.keys():
            placement = NodeAffinitySchedulingStrategy(node, soft=False)
            options = {"num_cpus": 0, "max_concurrency": self._concurrency + 1}
            self._actors[node] = actor_class.options(scheduling_strategy=placement, **options).remote(
                *self._settings
            )

    async def aclose(self) -> None:
        actors = self._actors.values()
        await asyncio.gather(*(actor.aclose.remote() for actor in actors), return_exceptions=True)
        for actor in actors:
            ray.kill(actor)
        if self._connected_here:
            ray.shutdown()
