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
from openclaw_skill.graphs.result import Printable, describe_usage
from openclaw_skill.graphs.running import Graph, drive, node
from openclaw_skill.graphs.verdict import requests_for
from openclaw_skill.rollouts import Json, Rollout, Run, RunOptions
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


@dataclass(frozen=True)
class Evaluation(Printable):
    score: float  # the mean over scored tasks
    scored: int
    errors: int
    tasks: list[TaskResult] = field(repr=False)
    usage: Json
    out: Path

    def to_json(self) -> Json:
        return {**vars(self), "tasks": [vars(task) for task in self.tasks], "out": str(self.out)}

    def _table(self) -> Sequence[Sequence[object]]:
        lowest = sorted(self.tasks, key=lambda task: -1 if task.score is None else task.score)[:10]
        rows = [(t.id, "unscored" if t.score is None else f"{t.score:.2f}", t.error or "") for t in lowest]
        return [("Lowest tasks", "Score", "Error"), *rows]

    def __str__(self) -> str:
        unscored = f"; {self.errors} unscored" if self.errors else ""
        return f"{self.score:.1%} on {self.scored} tasks{unscored}\ncost: {describe_usage(self.usage)}"


class EvaluationState(TypedDict, total=False):
    score: float
    scored: int
    errors: int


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
) -> StateGraph[EvaluationState]:
    """Fills `results`, which are too many for the state, and slow to read back from the store."""

    async def roll_out(_: EvaluationState) -> EvaluationState:
        requests = [one for repeat in range(runs) for one in requests_for(tasks, [agent], skills, repeat)]
        rollouts = await run.rollouts(requests)
        run.tracer.experiment(requests, rollouts)
        results[:] = [_task_result(task, rollouts[index :: len(tasks)]) for index, task in enumerate(tasks)]
        keys = [rollout.key for rollout in rollouts]
        run.record("evaluation", "evaluation", {"tasks": [vars(r) for r in results], "rollouts": keys})
        scores = [result.score for result in results if result.score is not None]
        if not scores:
            raise FatalError(f"no task could be scored: {results[0].error}")
        return {"score": fmean(scores), "scored": len(scores), "errors": len(results) - len(scores)}

    return StateGraph(EvaluationState).add_node("roll_out", node(roll_out)).add_edge(START, "roll_out")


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
    chosen = task_set.for_evaluation()
    async with Run(out, **options) as run:
        if runs * len(chosen) > run.budget.max_rollouts:
            raise InputError(
                f"this needs {runs * len(chosen)} rollouts; the limit is {run.budget.max_rollouts}"
            )
        versions = [run.store.add_skill(skill) for skill in loaded]
        run.begin("eval", {"tasks": task_set.name, "skills": versions, "runs": runs}, [target], chosen)
        results: list[TaskResult] = []
        graph = _graph(run, chosen, target, loaded, runs, results).compile(name="evaluate")
        totals = await drive(run, graph, {})
        totals["usage"] = run.budget.to_json()
        run.store.finish_job(totals)
        return Evaluation(**totals, tasks=results, out=run.store.folder)


evaluate = blocking(aevaluate)
