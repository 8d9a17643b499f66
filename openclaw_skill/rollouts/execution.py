"""One rollout from start to score: open the sandbox, let the agent work, verify."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import BaseTool

from openclaw_skill.agents import Episode
from openclaw_skill.agents.base import Stop
from openclaw_skill.errors import (
    ModelError,
    OpenClawSkillError,
    SandboxError,
    UnreadableReply,
    Unscorable,
)
from openclaw_skill.models import ModelLike, ModelPool, Usage
from openclaw_skill.models.failures import RateLimited
from openclaw_skill.models.structured import visible_text
from openclaw_skill.redaction import describe, redact
from openclaw_skill.rollouts.causes import explain, failure_of, unfinished
from openclaw_skill.rollouts.rollout import Request, Rollout
from openclaw_skill.sandboxes.base import SKILLS_DIR, Sandbox, SandboxProvider
from openclaw_skill.sandboxes.snapshot import Snapshot
from openclaw_skill.skills import Skill, SkillSet
from openclaw_skill.tasks.checking import SETUP_SECONDS
from openclaw_skill.tasks.history import without_history
from openclaw_skill.tasks.score import Attempt, HungVerifier, Score, verify
from openclaw_skill.tasks.task import Environment, Task
from openclaw_skill.tools import NETWORK_TOOLS, WORKSPACE_TOOLS, sandbox_tools

_ATTEMPTS = 3


@dataclass(frozen=True)
class Work:
    """All that a rollout needs, as a value that can be sent to another machine."""

    key: str
    request: Request
    agent_key: str
    judge: ModelLike | None = None
    start: Snapshot | None = None
    history: Sequence[BaseMessage] = ()
    web_search: BaseTool | None = None

    @property
    def needs_sandbox(self) -> bool:
        return self.request.task.needs_sandbox or self.request.agent.needs_sandbox or self.start is not None


@dataclass(frozen=True)
class Outcome:
    rollout: Rollout
    messages: Sequence[BaseMessage]
    snapshot: Snapshot | None
    skills: Sequence[Skill]  # those that `rollout.skills` names


@dataclass
class _Progress:
    """What a try has produced so far, so that a failed one can still be inspected."""

    episode: Episode | None = None
    snapshot: Snapshot | None = None
    answer: str = ""
    cause: str = ""
    outside_usage: Usage = field(default_factory=Usage)  # of calls that pass no journal


async def execute(
    work: Work, models: ModelPool, sandboxes: SandboxProvider, check: Callable[[Work], Awaitable[None]]
) -> Outcome:
    """Retries what may pass; replies already received come from the journal at no cost."""
    request, usage, outside_usage = work.request, Usage(), Usage(models.journal.purse.usage)
    metered, started = models.metered(usage, request.measurement), time.monotonic()
    score, error, progress = None, request.task.unrunnable or None, _Progress()
    for attempt in range(0 if error else _ATTEMPTS):
        progress = _Progress(outside_usage=outside_usage)
        try:
            await check(work)
            if not attempt:
                started = time.monotonic()  # the checks are the run's, and would spoil its estimates
            score, error = await _try_in_turn(work, metered, sandboxes, progress), None
            break
        except Unscorable as failure:
            error = redact(str(failure))
            already_retried = isinstance(failure, ModelError) and not isinstance(failure, UnreadableReply)
            if already_retried or isinstance(failure, HungVerifier) or attempt == _ATTEMPTS - 1:
                break
            await asyncio.sleep(models.patience.delay(attempt))
    for row in outside_usage.rows:
        usage.add(*row)
    episode = progress.episode
    used = request.skills if episode is None or episode.used is None else episode.used
    rollout = Rollout(
        key=work.key,
        task_id=request.task.id,
        agent=request.agent.name,
        skills=[skill.version for skill in used],
        score=score.value if score else None,
        feedback=score.feedback if score else "",
        details=score.details if score else {},
        answer=progress.answer,
        error=error,
        stop=episode.stop if episode else "done",
        usage=usage.rows,
        seconds=round(time.monotonic() - started, 3),
        repeat=request.repeat,
        after=request.after,
        snapshot=progress.snapshot.digest if progress.snapshot else None,
        tools=[tool.name for tool in episode.tools] if episode else [],
        tags=request.tags,
        cause=progress.cause,
    )
    messages = episode.equipment.attached_to(episode.messages) if episode else []
    return Outcome(rollout, messages, progress.snapshot, used)


async def _try_in_turn(
    work: Work, models: ModelPool, sandboxes: SandboxProvider, progress: _Progress
) -> Score:
    """A rate limit that the agent's own model meets costs no attempt."""
    throttle = models.throttle(work.request.agent.name)
    while True:
        async with throttle.slot() as started:
            try:
                score = await _try(work, models, sandboxes, progress)
            except RateLimited as limited:
                throttle.failed(started, limited.error)
            else:
                throttle.answered(started)
                return score


async def _try(work: Work, models: ModelPool, sandboxes: SandboxProvider, progress: _Progress) -> Score:
    request, task = work.request, work.request.task
    async with AsyncExitStack() as stack:
        sandbox: Sandbox | None = None
        environment: Environment | None = None
        tools: list[BaseTool] = []
        if work.needs_sandbox:
            start = work.start or Snapshot.of(task.files)
            sandbox = await stack.enter_async_context(request.agent.open_sandbox(sandboxes, start, task))
            await _prepare(sandbox, work)
            names = (*WORKSPACE_TOOLS, *NETWORK_TOOLS) if task.tools is None else task.tools
            tools += sandbox_tools(sandbox, names, network=sandboxes.network, search=work.web_search)
        if task.environment:
            environment = await stack.enter_async_context(_environment(task))
            tools += environment.tools
        skills, usage = SkillSet(request.skills), progress.outside_usage
        episode = Episode(task, skills, sandbox, tools, models, usage, request.repeat, work.history)
        progress.episode, episode.offered = episode, request.offered
        error = ""
        try:
            await request.agent.run(episode)
            episode.require_conversation(request.agent.name)
        except Exception as raised:
            episode.stop, error = failure_of(raised, request.agent.name)
        last = next(
            (m for m in reversed(without_history(episode.messages)) if isinstance(m, AIMessage)), None
        )
        progress.answer = visible_text(last) if last else ""
        if last and episode.stop == "done":
            episode.stop = unfinished(last) or "done"
        if sandbox and request.keep:
            progress.snapshot = await sandbox.snapshot()
        judge = models.get(work.judge, "judge") if work.judge else None
        messages = [*work.history, *episode.messages]
        answer, offered = progress.answer, episode.equipment.tool_names
        attempt = Attempt(task, answer, messages, sandbox, sandboxes, judge, environment, models, offered)
        score = Score(0.0) if error else await _score(attempt, episode.stop)
    if episode.stop == "done" or score.value == 1:
        return score
    progress.cause = explain(episode.stop, error)
    return replace(score, feedback=f"{progress.cause} {score.feedback}".strip())


async def _score(attempt: Attempt, stop: Stop) -> Score:
    """A reply that was cut off or filtered is no answer, though the work that came before it counts."""
    if stop not in ("cut_off", "filtered"):
        return await verify(attempt)
    unanswered = replace(attempt, answer="")
    if attempt.sandbox or attempt.environment:
        return await verify(unanswered)
    with suppress(Unscorable):  # only the feedback is wanted
        return Score(0.0, (await verify(unanswered)).feedback)
    return Score(0.0)


@asynccontextmanager
async def _environment(task: Task) -> AsyncIterator[Environment]:
    assert task.environment is not None
    try:
        async with task.environment() as environment:
            yield environment
    except OpenClawSkillError:
        raise
    except Exception as error:
        raise Unscorable(f"the task's environment raised {describe(error)}") from None


async def _prepare(sandbox: Sandbox, work: Work) -> None:
    task = work.request.task
    if task.setup and work.start is None:
        result = await sandbox.exec(task.setup, timeout=SETUP_SECONDS)
        if result.exit_code or result.timed_out:
            raise SandboxError(f"the task's setup failed: {' '.join(result.stderr.split())[-300:]}")
    for skill in work.request.skills:
        for path, data in skill.files.items():
            await sandbox.write(
                f"{SKILLS_DIR}/{skill.name}/{path}", data, executable=path in skill.executable
            )
