"""A run: the only place where rollouts happen, under one budget and one store."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Self, TypedDict, Unpack

from langchain_core.tools import BaseTool

from openclaw_skill.agents import Agent
from openclaw_skill.bridge import run_sync
from openclaw_skill.collector import collector_paused
from openclaw_skill.config import use_config
from openclaw_skill.errors import BudgetExhausted, FatalError, InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.models import Model, ModelLike, ModelPool, Patience
from openclaw_skill.models.prices import Tariff
from openclaw_skill.models.usage import summed
from openclaw_skill.options import check_options
from openclaw_skill.rollouts.budget import Budget, Share
from openclaw_skill.rollouts.causes import StartCheck
from openclaw_skill.rollouts.execution import Work
from openclaw_skill.rollouts.executor import Executor, LocalExecutor
from openclaw_skill.rollouts.journal import StoredReplies
from openclaw_skill.rollouts.keys import Keys
from openclaw_skill.rollouts.observer import Observer
from openclaw_skill.rollouts.rollout import Request, Rollout
from openclaw_skill.rollouts.store import Json, RunStore
from openclaw_skill.rollouts.tracing import TraceOrigin, Tracer
from openclaw_skill.rollouts.workers import Workers
from openclaw_skill.sandboxes import SandboxProvider, resolve_sandbox
from openclaw_skill.tasks import Task

logger = logging.getLogger(__name__)

_CHARGE = "charge"


class RunOptions(TypedDict, total=False):
    """The options of every job.

    Attributes:
        max_rollouts: A hard limit, the final test's rollouts included.
        max_tokens: A limit on the input and output of all models.
        max_cost: A hard limit in dollars, the final test included. Every model needs a known price.
        max_seconds: A limit on the wall time of this call.
        concurrency: Rollouts at once, and calls to each model; 16 by default.
        reuse: Replay a finished measurement in place of a new one.
        sandbox: Where commands run: "local", "docker", "podman", "e2b" or a provider.
        network: Let sandboxes reach the network.
        web_search: The tool behind `web_search`. It needs `network`.
        ray: The address of a Ray cluster that runs the rollouts.
        judge: The model that grades rubrics.
        patience: How often and how long to retry a model's server.
        dry_run: Only check the job, and return an `Estimate` of it in place of its result.
        sample: Tasks that a dry run attempts, and pays for, to measure a rollout; none by default.
        config: A file in place of openclaw-skill.toml in the current folder.
        progress: Show progress. By default, only in a terminal or a notebook.
        on_interrupt: What Ctrl-C does with a learner's best so far: "test" it, "export" it, or "ask".
        observers: Are told of each rollout, record and step.
    """

    max_rollouts: int | None
    max_tokens: int | None
    max_cost: float | None
    max_seconds: float | None
    concurrency: int
    reuse: bool
    sandbox: str | SandboxProvider | None
    network: bool
    web_search: BaseTool | None
    ray: str | None
    judge: ModelLike | None
    patience: Patience | None
    dry_run: bool
    sample: int
    config: str | Path | None
    progress: bool | None
    on_interrupt: Literal["ask", "test", "export"]
    observers: Sequence[Observer]


class Run:
    """Use it in a `with` or `async with` block. Asking again for stored work costs nothing.

    Args:
        out: The run folder.
        options: Limits, concurrency and sandbox: see `RunOptions`.
    """

    def __init__(self, out: str | Path, **options: Unpack[RunOptions]) -> None:
        check_options("Run", Run.__init__, options)
        concurrency, judge = options.get("concurrency", 16), options.get("judge")
        web_search = options.get("web_search")
        if concurrency < 1:
            raise InputError(f"concurrency must be at least 1, not {concurrency}")
        self.concurrency, self.judge, self.observers = concurrency, judge, list(options.get("observers", ()))
        self.reuse, self.on_interrupt = options.get("reuse", False), options.get("on_interrupt", "ask")
        if self.on_interrupt not in ("ask", "test", "export"):
            raise InputError(f"on_interrupt is ask, test or export, not {self.on_interrupt!r}")
        self.budget = Budget(
            options.get("max_rollouts"),
            options.get("max_tokens"),
            options.get("max_seconds"),
            concurrency,
            options.get("max_cost"),
        )
        self.sandboxes = resolve_sandbox(options.get("sandbox"), network=options.get("network", False))
        if web_search and not self.sandboxes.network:
            raise InputError("web_search needs the network: also pass network=True")
        self._web_search = web_search
        self.store = RunStore(out, write=True)
        self._journal = StoredReplies(self.store, self.budget)
        self.models = ModelPool(self._journal, concurrency, options.get("patience") or Patience())
        try:
            workplace = (self.sandboxes, web_search) if web_search else self.sandboxes
            with use_config(options.get("config")) as self._config:
                self.keys = Keys(self.model(judge, "judge") if judge else None, workplace)
                self._executor = self._choose_executor(options.get("ray"))
        except BaseException:
            self.store.close()
            raise
        self.tracer, self._scope = Tracer(self.store), ExitStack()
        self._workers: Workers[Rollout] = Workers(concurrency)
        self._asked: dict[str, asyncio.Future[Rollout] | Rollout] = {}
        self._start_check = StartCheck()
        self._tariffs: dict[str, Tariff] = {}

    def _choose_executor(self, ray: str | None) -> Executor:
        if ray is None:
            return LocalExecutor(self.models, self.sandboxes)
        if find_spec("ray") is None:
            raise InputError("running on a cluster needs Ray: install the `ray` extra")
        from openclaw_skill.rollouts.cluster import RayExecutor

        return RayExecutor(ray, self.models, self.sandboxes, self.judge, self.budget)

    def begin(
        self, kind: str, config: Json, agents: Sequence[Agent] = (), tasks: Iterable[Task] = ()
    ) -> None:
        """Name the job, and refuse bad input before anything is spent. `config` is shown in reports."""
        tasks = list(tasks)
        for agent in agents:
            agent.register(self.models)
        for task in tasks:
            if self.judge is None and getattr(task.verifier, "needs_judge", False):
                raise InputError(f"task {task.id} is scored by a judge: name a judge model")
            if task.user:
                task.user.player(self.models)
        limits: tuple[float, ...] = self.budget.limit, self.budget.max_tokens
        if self.budget.purse.is_limited:
            limits += (self.budget.purse.limit,)
            for endpoint in self.models.endpoints:
                self.tariff(endpoint.name).require(endpoint.name)
        contents = "".join(map(self.keys.of, [*agents, *tasks]))
        job = fingerprint(kind, config, contents, limits, self.models.identities)
        self.store.begin_job(job, kind, {"agents": [agent.name for agent in agents], **config})

    async def check(self, agents: Iterable[Agent], tasks: Sequence[Task]) -> None:
        """What the first rollouts would check, as far as that is free."""
        for endpoint in self.models.endpoints:
            await endpoint.check(free=True)
        for agent in agents:
            if agent.needs_sandbox or any(task.needs_sandbox for task in tasks):
                await self.sandboxes.check()
            await agent.check(self.sandboxes, tasks[0].image)

    def restore_spending(self) -> None:
        """Charge what this job paid in earlier processes. For a resume from a checkpoint, not a replay."""
        for rollout in self.store.rollouts(job_only=True):
            if rollout.score is not None and rollout.key not in self._asked:
                self._asked[rollout.key] = rollout
                self.budget.keys.add(rollout.key)
                self.budget.reused += 1
                self.budget.observe(rollout)
        for key, row in self.store.reply_usage().items():
            self._journal.charge(key, self.tariff(row.model).repriced(row), reused=True)
        for charge in self.store.records(_CHARGE).values():
            share: Share = self.budget
            for name, limit in charge["shares"]:
                (share := share.share(name, limit)).keys.update(charge["keys"])

    def model(self, model: ModelLike, role: str) -> Model:
        return self.models.get(model, role)

    def tariff(self, model: str) -> Tariff:
        """By the name that usage has for a model, which may be one that only a user's agent calls."""
        if model not in self._tariffs:
            chat = next((one.chat for one in self.models.endpoints if one.name == model), None)
            self._tariffs[model] = self.budget.purse.tariffs.of(chat) if chat else Tariff.named(model)
        return self._tariffs[model]

    def record(self, kind: str, record_id: str, data: Json) -> None:
        """Write down a step of the job, in place of any earlier record with this kind and id."""
        self.store.add_record(kind, record_id, data)
        self.tracer.decision(kind, record_id, data)
        self._tell("recorded", kind, record_id, data)

    def say(self, text: str) -> None:
        self._tell("said", text)

    def key(self, request: Request) -> str:
        # An unscored rollout is run again under its key, so the key alone does not pin its files.
        after_state = self.store.rollout(request.after).snapshot if request.after else None
        user = request.task.user
        return self.keys.of_request(request, after_state, user.player(self.models).identity if user else "")

    async def rollout(self, request: Request) -> Rollout:
        return (await self.rollouts([request]))[0]

    async def rollouts(self, requests: Iterable[Request], share: Share | None = None) -> list[Rollout]:
        """Results in the order asked. Raises `BudgetExhausted`, starting none, unless all of them fit."""
        started = self._start(list(requests), share or self.budget)
        results = [item if isinstance(item, Rollout) else await asyncio.shield(item) for item in started]
        if self._start_check.suspects():
            await self._drain()  # such failures are quick, so whatever works may still be running
            self._refuse_broken_agent()
        return results

    def _refuse_broken_agent(self) -> None:
        if failures := self._start_check.suspects():
            self.store.forget_rollouts(rollout.key for rollout in failures)  # they say nothing once mended
            first = failures[0]
            raise FatalError(
                f"agent {first.agent} fails on every task before any model replies. {first.cause}"
            )

    def start(self, requests: Iterable[Request], share: Share | None = None) -> None:
        """Charge and queue rollouts without waiting. Ask for them again to get the results."""
        self._start(list(requests), share or self.budget)

    async def release_reserve(self) -> None:
        """End the budget's hold, once rollouts that are still queued can no longer spend it."""
        await self._drain()
        self.budget.reserved = self.budget.held = 0

    def interrupt(self) -> None:
        """End all work at once. To a method, a budget has run out, so it ends with its best so far."""
        self.say("Stopping. Press Ctrl-C again to quit at once")
        self.budget.interrupt()
        self._workers.stop(BudgetExhausted("interrupted"))

    async def go_on(self) -> None:
        """Accept work again after `interrupt`."""
        await self._workers.aclose()
        self._asked = {key: item for key, item in self._asked.items() if isinstance(item, Rollout)}
        self._workers, self.budget.interrupted = Workers(self.concurrency), False
        self.budget.keys.intersection_update(self._asked)

    async def _drain(self) -> None:
        if queued := [item for item in self._asked.values() if not isinstance(item, Rollout)]:
            await asyncio.wait(queued)

    @collector_paused()
    def _start(self, requests: Sequence[Request], share: Share) -> list[asyncio.Future[Rollout] | Rollout]:
        keys = [self.key(request) for request in requests]
        new = {key: request for key, request in zip(keys, requests, strict=True) if key not in self._asked}
        if new:
            self.budget.require()
        self._charge(keys, share)
        if new:
            self._tell("requested", len(new))
        found = self.store.find_rollouts(new) if new else {}
        replayed = [rollout for rollout in found.values() if rollout.score is not None]
        self.budget.reused += len(replayed)
        for row in summed(row for rollout in replayed for row in rollout.usage):
            self.budget.replayed.add(*self.tariff(row.model).repriced(row))
        for key, request in new.items():
            for skill in request.skills:
                self.store.add_skill(skill)
            stored = found.get(key)
            if stored is None or stored.score is None:
                self._asked[key] = self._workers.submit(self._perform, key, request, self.tracer.step())
                continue
            self._finish(stored)
        return [self._asked[key] for key in keys]

    def _charge(self, keys: Sequence[str], share: Share) -> None:
        """A part's charges are written down, since a resume from a checkpoint does not ask again."""
        fresh = [key for key in keys if key not in share.keys]
        share.charge(fresh)
        if fresh and (path := [(part.name, part.limit) for part in share.lineage() if part.parent]):
            self.store.add_record(_CHARGE, f"{path} {share.rollouts}", {"shares": path[::-1], "keys": fresh})

    async def _perform(self, key: str, request: Request, step: TraceOrigin | None) -> Rollout:
        try:
            self.budget.require()
            outcome = await self.tracer.rollout(step, self._executor.perform, self._work(key, request))
        except BaseException:
            del self._asked[key]
            self.budget.keys.discard(key)
            raise
        if outcome.snapshot:
            self.store.add_snapshot(outcome.snapshot)
        for skill in outcome.skills:
            self.store.add_skill(skill)
        self.store.add_rollout(outcome.rollout, outcome.messages)
        if outcome.rollout.score is None and not request.task.unrunnable:
            self.budget.outages += 1
        self._finish(outcome.rollout)
        return outcome.rollout

    def _work(self, key: str, request: Request) -> Work:
        digest = self.store.rollout(request.after).snapshot if request.after else None
        start = self.store.snapshot(digest) if digest else None
        history = self.store.conversation(request.after)
        return Work(key, request, self.keys.of(request.agent), self.judge, start, history, self._web_search)

    def _finish(self, rollout: Rollout) -> None:
        self._asked[rollout.key] = rollout
        self.budget.observe(rollout)
        self._start_check.observe(rollout)
        self._tell("finished", rollout)

    def _tell(self, event: str, *details: object) -> None:
        for observer in self.observers:
            try:
                getattr(observer, event)(*details)
            except Exception:
                logger.warning("An observer failed; the run goes on.", exc_info=True)

    async def aclose(self) -> None:
        try:
            await self._workers.aclose()
            await self._executor.aclose()
            await self.tracer.aclose()
        finally:
            self.store.close()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self._scope.close()
        await self.aclose()

    def __enter__(self) -> Self:
        self._scope.enter_context(use_config(self._config))
        self._scope.enter_context(self.tracer.scope())
        return self

    def __exit__(self, *_: object) -> None:
        self._scope.close()
        run_sync(self.aclose())
