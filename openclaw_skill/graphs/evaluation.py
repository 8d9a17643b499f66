"""Score an agent, with or without skills."""

import logging
from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Self, TypedDict, Unpack

from langgraph.graph import START, StateGraph
from langgraph.types import Checkpointer

from openclaw_skill.agents import Agent
from openclaw_skill.agents.resolve import AgentLike, resolve_agent
from openclaw_skill.bridge import blocking, in_thread
from openclaw_skill.collector import collector_paused
from openclaw_skill.errors import BudgetExhausted, FatalError, InputError
from openclaw_skill.fingerprint import digest
from openclaw_skill.graphs.configured import configured
from openclaw_skill.graphs.forecast import Forecast, Outlook, PlannedRollouts
from openclaw_skill.graphs.jobs import arun_method
from openclaw_skill.graphs.method import Builder, Job, Method, job_node
from openclaw_skill.graphs.result import Printable, describe_usage, lost_too_many
from openclaw_skill.graphs.running import Graph
from openclaw_skill.graphs.verdict import requests_for, used_names
from openclaw_skill.rollouts import Json, Rollout, Run, RunOptions, measurements
from openclaw_skill.rollouts.causes import count_failures, describe_failures
from openclaw_skill.rollouts.measurements import Measurement
from openclaw_skill.skills import Skill, SkillsLike
from openclaw_skill.tasks import Task, TaskSet, TasksLike

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaskResult:
    id: str
    family: str
    score: float | None  # the mean over runs; None if no run was scored
    details: dict[str, float]
    error: str | None
    runs: list[float | None]
    cause: str | None = None  # of a failure that was more than a wrong answer
    skills: Sequence[str] = ()  # the names of those that any run got


@dataclass(frozen=True)
class Evaluation(Printable):
    score: float  # the mean over scored tasks
    scored: int
    errors: int
    tasks: list[TaskResult] = field(repr=False)
    usage: Json
    out: Path
    failures: dict[str, int] = field(default_factory=dict)  # rollouts, by cause
    left_out: int = 0  # tasks that shaped the skills

    @property
    def incomplete(self) -> bool:
        """Whether outages took over a tenth of the rollouts."""
        return lost_too_many(self.usage["outages"], self.usage["rollouts"])

    def to_json(self) -> Json:
        tasks = [vars(task) for task in self.tasks]
        return {**vars(self), "tasks": tasks, "out": str(self.out), "incomplete": self.incomplete}

    def _table(self) -> Sequence[Sequence[object]]:
        lowest = sorted(self.tasks, key=lambda task: -1 if task.score is None else task.score)[:10]
        rows = [
            (t.id, "unscored" if t.score is None else f"{t.score:.2f}", t.error or t.cause or "")
            for t in lowest
        ]
        return [("Lowest tasks", "Score", "Error"), *rows]

    def __str__(self) -> str:
        lines = [f"{'incomplete: ' if self.incomplete else ''}{self.score:.1%} on {self.scored} tasks"]
        if self.errors:
            least, missing = self.score * self.scored / len(self.tasks), self.errors / len(self.tasks)
            lines[0] += f"; {self.errors} unscored, so {least:.1%} to {least + missing:.1%} on all"
        if self.left_out:
            lines.append(f"{self.left_out} tasks are left out, since the skills were learned from them")
        if self.failures:
            lines.append(f"failures: {describe_failures(self.failures)}")
        return "\n".join([*lines, f"cost: {describe_usage(self.usage)}"])


class EvaluationState(TypedDict, total=False):
    score: float
    scored: int
    errors: int
    failures: dict[str, int]


@dataclass
class Evaluate(Method[Evaluation]):
    name = "eval"
    runs: int = 1
    results: list[TaskResult] = field(default_factory=list)  # too many for the state, and slow to read back
    left_out: int = 0

    def split(self, tasks: TaskSet, seed: int, seen: Set[str]) -> TaskSet:
        chosen = tasks.for_evaluation(seen)
        self.left_out = len(tasks.unsplit or tasks.test) - len(chosen)
        return TaskSet(test=chosen, name=tasks.name)

    def least_rollouts(self, job: Job[Self]) -> int:
        return self.runs * len(job.tasks.test)

    def forecast(self, job: Job[Self], outlook: Outlook) -> Forecast:
        return Forecast([PlannedRollouts(job.agents, self.least_rollouts(job))])

    def describe(self, job: Job[Self]) -> Json:
        return {"skills": job.keep(job.skills), "runs": self.runs, "measurement": measurement_of(job).id}

    def graph(self) -> Builder:
        return (
            StateGraph(EvaluationState).add_node("roll_out", job_node(roll_out)).add_edge(START, "roll_out")
        )

    async def conclude(self, job: Job[Self], outcome: Json) -> Evaluation:
        totals = {**outcome, "usage": job.run.budget.to_json(), "left_out": self.left_out}
        job.run.store.finish_job(totals)
        return Evaluation(**totals, tasks=self.results, out=job.run.store.folder)


async def roll_out(job: Job[Evaluate], _: EvaluationState) -> EvaluationState:
    run, tasks, results, measurement = job.run, job.tasks.test, job.method.results, measurement_of(job)
    requests = [
        request
        for repeat in range(job.method.runs)
        for request in await in_thread(requests_for, tasks, job.agents, job.skills, repeat, measurement.id)
    ]
    try:
        rollouts = await job.rollouts(requests)
    except BudgetExhausted as error:
        await run.release_reserve()  # calls that are still in flight get stored
        error.add_note("What is finished is stored: run again with a higher limit")
        raise
    if not lost_too_many(run.budget.outages, len(rollouts)):
        measurements.finish(run.store, measurement)
    run.tracer.experiment(requests, rollouts)
    with collector_paused():
        results[:] = [_task_result(job, task, rollouts[n :: len(tasks)]) for n, task in enumerate(tasks)]
        keys = [rollout.key for rollout in rollouts]
        run.record("evaluation", "evaluation", {"tasks": [vars(r) for r in results], "rollouts": keys})
    scores = [result.score for result in results if result.score is not None]
    if not scores:
        raise FatalError(f"no task could be scored: {results[0].error}")
    errors, failures = len(results) - len(scores), count_failures(rollouts)
    return {"score": fmean(scores), "scored": len(scores), "errors": errors, "failures": failures}


def measurement_of(job: Job[Any], *kind: str) -> Measurement:
    """Its subject leaves out the checks, so that a mended verifier finishes with the stored replies."""
    agent, ids = job.run.keys.of(job.agents[0]), [task.id for task in job.tasks.test]
    subject = digest(repr((agent, [skill.version for skill in job.skills], ids, *kind)))
    return measurements.begin_evaluation(job.run.store, subject, reuse=job.run.reuse)


def _task_result(job: Job[Evaluate], task: Task, rollouts: Sequence[Rollout]) -> TaskResult:
    scores, details = [], defaultdict(list)
    error = cause = None
    for rollout in rollouts:
        error, cause = error or rollout.error or None, cause or rollout.cause or None
        if rollout.score is not None:
            scores.append(rollout.score)
            for name, value in rollout.details.items():
                details[name].append(value)
    return TaskResult(
        id=task.id,
        family=task.family,
        score=sum(scores) / len(scores) if scores else None,
        details={name: fmean(values) for name, values in details.items()},
        error=error,
        runs=[rollout.score for rollout in rollouts],
        cause=cause,
        skills=used_names(job.run.store, job.agents[0], rollouts),
    )


def held_out(tasks: TaskSet, seen: Set[str]) -> TaskSet:
    """The tasks that `eval` would score, less those that cannot run and so say nothing about a skill."""
    chosen = tasks.for_evaluation(seen)
    runnable = [task for task in chosen if not task.unrunnable]
    if not runnable:
        raise InputError(f"{tasks.name}: no task can run ({chosen[0].id}: {chosen[0].unrunnable})")
    if skipped := len(chosen) - len(runnable):
        logger.warning("%d tasks cannot run, and are left out.", skipped)
    return TaskSet(test=runnable, name=tasks.name)


def evaluation_graph(
    run: Run,
    tasks: Sequence[Task],
    agent: Agent,
    skills: Sequence[Skill] = (),
    runs: int = 1,
    checkpointer: Checkpointer = None,
) -> Graph:
    """The state ends with the totals; each task's result is in the store's "evaluation" record.

    Args:
        run: Holds the budget and the store.
        tasks: Those to score.
        agent: What attempts them.
        skills: Skills to add to those that the agent has.
        runs: Rollouts for each task.
        checkpointer: Keeps the state.
    """
    return Job(Evaluate(runs), run, run.budget, TaskSet(test=tasks), [agent], skills).graph(checkpointer)


@configured("eval")
async def aevaluate(
    tasks: TasksLike,
    model: AgentLike | None = None,
    *,
    agent: AgentLike | None = None,
    skills: SkillsLike = None,
    runs: int = 1,
    out: str | Path = "runs/eval",
    **options: Unpack[RunOptions],
) -> Evaluation:
    """Score a model or agent on the test split, or on all tasks if they are not split.

    Args:
        tasks: A file, a folder of splits, a benchmark checkout or `Task` objects.
        model: The model that attempts them.
        agent: A graph, function or `Agent` that attempts them instead, or an outside CLI that runs `model`.
        skills: Skills to add to those that the agent has. Tasks that shaped them are left out.
        runs: Rollouts for each task.
        out: The run folder.
        options: Limits, concurrency and sandbox: see `RunOptions`.
    """
    if runs < 1:
        raise InputError(f"runs must be at least 1, not {runs}")
    target = resolve_agent(model, agent)
    return await arun_method(Evaluate(runs), tasks, target, skills=skills, out=out, **options)


evaluate = blocking(aevaluate)
