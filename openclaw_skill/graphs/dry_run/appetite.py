"""What one rollout of an agent takes: measured on a sample, or guessed from the tasks' text."""

import math
import random
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from statistics import fmean, stdev
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages.utils import count_tokens_approximately

from openclaw_skill.agents import Agent
from openclaw_skill.agents.model_agent import ModelAgent
from openclaw_skill.agents.prompt import render_skills
from openclaw_skill.errors import FatalError
from openclaw_skill.graphs.forecast import Outlook
from openclaw_skill.graphs.method import Job
from openclaw_skill.graphs.verdict import requests_for
from openclaw_skill.models import Model
from openclaw_skill.models.usage import summed
from openclaw_skill.rollouts import Request
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.transcript import count_tokens

UNSURE = 3.0  # the spread of a guess that the tasks' text cannot support
_PLAIN = 1.4  # and of one for questions with short answers
_TASKS_READ = 50
# What is assumed without a sample, in tokens:
_THOUGHT = 400  # of a model that reasons, in each call
_FRAME = 6  # of a chat template
_AROUND_ANSWER, _ESSAY = 8, 200  # a reply to a question that has an answer, and to one that has none
_TOOL_SCHEMAS, _TOOL_CALL, _TOOL_RESULT = 500, 40, 150
_RUBRIC = 300  # or a simulated user's instructions
# And otherwise:
_WORKSPACE_TURNS, _TOOL_TURNS, _USER_TURNS = 6, 3, 2
_FIRST_TOKEN_SECONDS, _TOKENS_A_SECOND = 0.7, 60


@dataclass(frozen=True)
class Expense:
    """A mean `UsageRow`."""

    model: str
    role: str
    calls: float
    sent: float
    received: float
    cost: float | None = None  # if measured, and so with what the provider's cache saved

    @property
    def tokens(self) -> float:
        return self.sent + self.received

    def times(self, factor: float) -> "Expense":
        calls, sent, received = (factor * amount for amount in (self.calls, self.sent, self.received))
        return Expense(self.model, self.role, calls, sent, received, self.cost and factor * self.cost)


@dataclass(frozen=True)
class Appetite:
    expenses: Sequence[Expense]
    seconds: float
    spread: float  # the true means may well be this many times more, or less
    outlook: Outlook


def mean_outlook(outlooks: Sequence[Outlook]) -> Outlook:
    return Outlook(*map(fmean, zip(*map(astuple, outlooks), strict=True)))


def call_seconds(received: float) -> float:
    return _FIRST_TOKEN_SECONDS + received / _TOKENS_A_SECOND


def thought_tokens(chat: BaseChatModel) -> int:
    """What a model that reasons is assumed to add to each reply."""
    settings = [getattr(chat, name, None) for name in ("reasoning_effort", "reasoning", "thinking")]
    if stated := next(filter(None, settings), None):
        return 0 if any(word in str(stated) for word in ("none", "minimal", "disabled")) else _THOUGHT
    return _THOUGHT if (chat.profile or {}).get("reasoning_output") else 0


def _requests(job: Job[Any], agent: Agent, count: int) -> list[Request]:
    tasks = [task for task in job.tasks.train or job.tasks.test if not task.unrunnable]
    chosen = random.Random(job.seed).sample(tasks, min(count, len(tasks)))
    return requests_for(chosen, [agent], job.skills)


async def measured(job: Job[Any], agent: Agent, count: int) -> Appetite:
    attempts = await job.rollouts(_requests(job, agent, count))
    if not (rollouts := [one for one in attempts if one.score is not None]):
        raise FatalError(
            f"no task of the sample could be scored: {attempts[0].error if attempts else 'none can run'}"
        )
    rows = summed(row for one in rollouts for row in one.usage)
    expenses = [Expense(*row[:5], row.cost).times(1 / len(rollouts)) for row in rows]
    sizes = [one.cost or one.tokens or 1 for one in rollouts]
    error = stdev(sizes) / fmean(sizes) / math.sqrt(len(sizes)) if len(sizes) > 2 else 0.25
    failures = [one for one in rollouts if one.score != 1]
    failing = (len(failures) + 1) / (len(rollouts) + 2)
    graded = fmean([bool(one.score) for one in failures] or [0])
    transcript = fmean(count_tokens_approximately(job.run.store.messages(one.key)) for one in rollouts)
    seconds = fmean(one.seconds for one in rollouts)
    turns = sum(one.calls for one in expenses if one.role == "target")
    return Appetite(
        expenses, seconds, math.exp(0.05 + 2 * error), Outlook(failing, transcript, turns, graded)
    )


def guessed(job: Job[Any], agent: Agent) -> Appetite | None:
    """None for a user's graph or an outside program, whose prompts and calls cannot be seen from here."""
    if not isinstance(agent, ModelAgent) or not (requests := _requests(job, agent, _TASKS_READ)):
        return None
    model = job.run.model(agent.model, "target")
    each = [_guess(job, model, agent, request) for request in requests]
    expenses = [one.times(1 / len(each)) for appetite in each for one in appetite.expenses]
    outlook = mean_outlook([one.outlook for one in each])
    return Appetite(expenses, fmean(one.seconds for one in each), max(one.spread for one in each), outlook)


def _guess(job: Job[Any], model: Model, agent: ModelAgent, request: Request) -> Appetite:
    task, thought = request.task, thought_tokens(model.endpoint.chat)
    has_tools = bool(task.needs_sandbox or task.environment or agent.tools)
    moves = _WORKSPACE_TURNS if task.needs_sandbox else _TOOL_TURNS if has_tools else 1
    spoken = min(task.user.max_turns, _USER_TURNS) if task.user else 0
    prompts = len(task.turns) + spoken - (1 if task.user and task.user.opens else 0)
    calls = prompts * min(task.max_turns, moves)
    asked = count_tokens(" ".join(turn.prompt for turn in task.turns)) + count_tokens_approximately(
        task.history
    )
    ahead = count_tokens(agent.system_prompt + render_skills(request.skills))
    ahead += count_tokens_approximately([], tools=list(agent.tools))
    ahead += _TOOL_SCHEMAS if task.needs_sandbox or task.environment else 0
    reply = _TOOL_CALL if has_tools else _answer_tokens(task)
    turn = reply + (_TOOL_RESULT if has_tools else 0)
    sent = calls * (_FRAME + ahead + asked + turn * (calls - 1) / 2)
    expenses = [Expense(model.name, "target", calls, sent, calls * (reply + thought))]
    transcript = asked + calls * turn
    if job.run.judge and getattr(task.verifier, "needs_judge", False):
        expenses.append(_listener(job.run.model(job.run.judge, "judge"), 1, transcript))
    if task.user:
        asks = min(task.user.max_turns, spoken + 1)  # it is asked once more, and stops
        expenses.append(_listener(task.user.player(job.run.models), asks, transcript / 2))
    seconds = sum(one.calls * call_seconds(one.received / one.calls) for one in expenses)
    is_plain = calls == len(expenses) == 1 and task.answers and not (thought or task.pictures)
    return Appetite(
        expenses, seconds, _PLAIN if is_plain else UNSURE, Outlook(transcript_tokens=transcript, turns=calls)
    )


def _answer_tokens(task: Task) -> int:
    return count_tokens(task.answers[0]) + _AROUND_ANSWER if task.answers else _ESSAY


def _listener(model: Model, calls: int, transcript: float) -> Expense:
    received = _TOOL_CALL + thought_tokens(model.endpoint.chat)
    return Expense(model.name, model.role, calls, calls * (_RUBRIC + transcript), calls * received)
