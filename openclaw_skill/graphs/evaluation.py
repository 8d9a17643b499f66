"""Score an agent, with or without skills."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, TypedDict, Unpack

from langgraph.graph import START, StateGraph
from langgraph.types import Checkpointer

from openclaw_skill.agents import Agent, resolve_agent
from openclaw_skill.bridge import blocking
from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.fingerprint import digest
from openclaw_skill.graphs.result import Printable, describe_usage, lost_too_many
from openclaw_skill.graphs.running import Graph, drive, node
from openclaw_skill.graphs.verdict import requests_for, seen_by
from openclaw_skill.rollouts import Json, Rollout, Run, RunOptions, measurements
from openclaw_skill.rollouts.causes import count_failures, describe_failures
from openclaw_skill.rollouts.measurements import Measurement
from openclaw_skill.skills import Skill, SkillsLike, load_skills
from openclaw_skill.tasks import Task, TasksLike, load_tasks


@dataclass(frozen=True)
class TaskResult:
    id: str
    family: str
    score: float | None  # the mean over runs; None if no run was scored
    details: dict[str, float]
    error: str | None
    runs: list[float | None]
    cause: str | None = None  # of a failure that was more than a wrong answer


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


def evaluation_graph(
    run: Run,
    tasks: Sequence[Task],
    agent: Agent,
    skills: Sequence[Skill] = (),
    runs: int = 1,
    checkpointer: Checkpointer = None,
) -> Graph:
    """The state ends with the totals; each task's result is in the store's "evaluation" record."""
    return _graph(run, tasks, agent, skills, runs, results=[]).compile(checkpointer, name="evaluate")


def _graph(
    run: Run,
    tasks: Sequence[Task],
    agent: Agent,
    skills: Sequence[Skill],
    runs: int,
    results: list[TaskResult],
    begun: Measurement | None = None,
) -> StateGraph[EvaluationState]:
    """Fills `results`, which are too many for the state, and slow to read back from the store."""

    async def roll_out(_: EvaluationState) -> EvaluationState:
        measurement = begun or _begin(run, tasks, agent, skills)
        requests = [
            request
            for repeat in range(runs)
            for request in requests_for(tasks, [agent], skills, repeat, measurement.id)
        ]
        rollouts = await run.rollouts(requests)
        if not lost_too_many(run.budget.outages, len(rollouts)):
            measurements.finish(run.store, measurement)
        run.tracer.experiment(requests, rollouts)
        results[:] = [_task_result(task, rollouts[index :: len(tasks)]) for index, task in enumerate(tasks)]
        keys = [rollout.key for rollout in rollouts]
        run.record("evaluation", "evaluation", {"tasks": [vars(r) for r in results], "rollouts": keys})
        scores = [result.score for result in results if result.score is not None]
        if not scores:
            raise FatalError(f"no task could be scored: {results[0].error}")
        errors, failures = len(results) - len(scores), count_failures(rollouts)
        return {"score": fmean(scores), "scored": len(scores), "errors": errors, "failures": failures}

    return StateGraph(EvaluationState).add_node("roll_out", node(roll_out)).add_edge(START, "roll_out")


def _begin(run: Run, tasks: Sequence[Task], agent: Agent, skills: Sequence[Skill]) -> Measurement:
    """The subject leaves out the checks, so that a mended verifier finishes with the stored replies."""
    subject = repr((run.keys.of(agent), [skill.version for skill in skills], [task.id for task in tasks]))
    return measurements.begin_evaluation(run.store, digest(subject), reuse=run.reuse)


def _task_result(task: Task, rollouts: Sequence[Rollout]) -> TaskResult:
    scored = [rollout for rollout in rollouts if rollout.score is not None]
    names = dict.fromkeys(name for rollout in scored for name in rollout.details)
    return TaskResult(
        id=task.id,
        family=task.family,
        score=sum(rollout.score or 0 for rollout in scored) / len(scored) if scored else None,
        details={name: fmean([r.details[name] for r in scored if name in r.details]) for name in names},
        error=next((rollout.error for rollout in rollouts if rollout.error), None),
        runs=[rollout.score for rollout in rollouts],
        cause=next((rollout.cause for rollout in rollouts if rollout.cause), None),
    )


async def aevaluate(
    tasks: TasksLike,
    model: Any = None,
    *,
    agent: Any = None,
    skills: SkillsLike = None,
    runs: int = 1,
    out: str | Path = "runs/eval",
    **options: Unpack[RunOptions],
) -> Evaluation:
    """Score a model or agent on the test split, or on all tasks if they are not split."""
    if runs < 1:
        raise InputError(f"runs must be at least 1, not {runs}")
    task_set, target, loaded = load_tasks(tasks), resolve_agent(model, agent), load_skills(skills)
    chosen = task_set.for_evaluation(seen_by([target], loaded))
    async with Run(out, **options) as run:
        if runs * len(chosen) > run.budget.max_rollouts:
            raise InputError(
                f"this needs {runs * len(chosen)} rollouts; the limit is {run.budget.max_rollouts}"
            )
        versions = [run.store.add_skill(skill) for skill in loaded]
        measurement = _begin(run, chosen, target, loaded)
        config = {"tasks": task_set.name, "skills": versions, "runs": runs, "measurement": measurement.id}
        run.begin("eval", config, [target], chosen)
        results: list[TaskResult] = []
        graph = _graph(run, chosen, target, loaded, runs, results, measurement).compile(name="evaluate")
        totals = await drive(run, graph, {})
        totals["usage"] = run.budget.to_json()
        totals["left_out"] = len(task_set.unsplit or task_set.test) - len(chosen)
        run.store.finish_job(totals)
        return Evaluation(**totals, tasks=results, out=run.store.folder)


evaluate = blocking(aevaluate)
