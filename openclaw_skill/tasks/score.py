"""What a verifier is given, and what it gives back."""

import inspect
import math
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import BaseMessage

from openclaw_skill.bridge import in_thread, run_sync
from openclaw_skill.errors import InputError, OpenClawSkillError, VerifierError
from openclaw_skill.models import Model, ModelPool
from openclaw_skill.redaction import describe
from openclaw_skill.sandboxes.base import Sandbox, SandboxProvider
from openclaw_skill.sandboxes.snapshot import Snapshot
from openclaw_skill.stopwatch import Stopwatch, off_the_clock
from openclaw_skill.tasks.checked import CheckedTask

VERIFIER_SECONDS = 1800


@dataclass(frozen=True)
class Score:
    value: float  # in [0, 1]
    feedback: str = ""  # shown to the optimizer, never to the agent
    details: Mapping[str, float] = field(default_factory=dict)  # a value for each criterion


@dataclass(frozen=True)
class Attempt:
    """A finished try at a task."""

    task: CheckedTask
    answer: str  # the agent's last reply
    messages: Sequence[BaseMessage] = ()  # the whole conversation, without the skills
    sandbox: Sandbox | None = None
    sandboxes: SandboxProvider | None = None
    judge: Model | None = None
    environment: Any = None  # what `Task.environment` opened
    models: ModelPool | None = None  # calls through it are stored and counted
    tools: Sequence[str] = ()  # the names of those that the agent's models were offered, where that is seen

    @property
    def workspace(self) -> Sandbox:
        if self.sandbox is None:
            raise InputError(f"task {self.task.id} has no workspace to check: give it files or tools")
        return self.sandbox

    def read_text(self, path: str) -> str | None:
        """For sync verifiers: a file in the workspace, or None if the agent left no such file."""
        try:
            return run_sync(self.workspace.read(path)).decode(errors="replace")
        except OSError:
            return None

    @asynccontextmanager
    async def fork(self, start: Snapshot | None = None) -> AsyncIterator[Sandbox]:
        """A copy of the workspace, or of `start`, where no process of the agent's can watch or interfere."""
        start = start or await self.workspace.snapshot()
        assert self.sandboxes is not None
        async with self.sandboxes.open(start, image=self.task.image) as sandbox:
            yield sandbox


# Sync or async. Returns a number, (number, feedback), {"score":, "feedback":} or a Score.
# Set `needs_sandbox` or `needs_judge` on one to ask for those, and `timeout` for that many more seconds.
Verifier = Callable[[Attempt], Any]


_INSTANT: list[Verifier] = []


def instant(verifier: Callable[[Attempt], Score]) -> Callable[[Attempt], Score]:
    """For our own that only compare texts. Handing one to a thread would cost more than it does."""
    _INSTANT.append(verifier)
    return verifier


class HungVerifier(VerifierError):
    """Too costly to try again in the same run."""


async def verify(attempt: Attempt) -> Score:
    extra = getattr(attempt.task.verifier, "timeout", None)
    watch = Stopwatch(VERIFIER_SECONDS + (extra if isinstance(extra, int | float) else 0))
    try:
        with off_the_clock():  # of any verifier that calls this one
            async with watch.limit():
                score = await score_with(attempt.task.verifier, attempt)
    except Exception:
        if not watch.ran_out:
            raise
    if watch.ran_out:  # also if the verifier caught the interruption and made up a result
        raise HungVerifier(
            f"the verifier did not end in {watch.seconds:g} s: to allow more, give it a `timeout` attribute"
        )
    if score.value < 1 and (correction := attempt.task.metadata.get("correction")):
        return replace(score, feedback=f"{correction}\n{score.feedback}".strip())
    return score


async def score_with(verifier: Verifier, attempt: Attempt) -> Score:
    try:
        if verifier in _INSTANT or any(map(inspect.iscoroutinefunction, (verifier, type(verifier).__call__))):
            result = verifier(attempt)
        else:
            result = await in_thread(verifier, attempt)
        return as_score(await result if inspect.isawaitable(result) else result)
    except OpenClawSkillError:
        raise
    except (Exception, SystemExit) as error:
        raise VerifierError(f"the verifier raised {describe(error)}") from error


def as_score(result: Any) -> Score:
    match result:
        case Score(value, feedback, details):
            pass
        case (value, str(feedback)):
            details = {}
        case {"score": value}:
            feedback, details = result.get("feedback") or "", result.get("details") or {}
        case value:
            feedback, details = "", {}
    if not hasattr(value, "__float__") or not 0 <= float(value) <= 1:
        raise VerifierError(f"the verifier returned {value!r:.80}, not a number from 0 to 1")
    # JSON has no NaN, and one would spoil the mean of its criterion.
    parts = {str(name): float(part) for name, part in details.items() if math.isfinite(float(part))}
    return Score(float(value), str(feedback), parts)
