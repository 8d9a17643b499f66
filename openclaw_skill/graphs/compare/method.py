"""Run two sides on the same tasks, in a random order, until the difference is clear."""

import math
import random
from collections.abc import Sequence, Set
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Self, TypedDict, Unpack

from langgraph.graph import START, StateGraph

from openclaw_skill.agents.prompt import render_skills
from openclaw_skill.agents.resolve import AgentLike, is_outside, resolve_agent
from openclaw_skill.bridge import blocking
from openclaw_skill.errors import BudgetExhausted, FatalError, InputError
from openclaw_skill.fingerprint import digest, fingerprint
from openclaw_skill.graphs.compare.outcome import CompareResult
from openclaw_skill.graphs.compare.sides import read_side
from openclaw_skill.graphs.configured import configured
from openclaw_skill.graphs.evaluation import held_out
from openclaw_skill.graphs.forecast import Forecast, Outlook, PlannedRollouts
from openclaw_skill.graphs.jobs import arun_method
from openclaw_skill.graphs.method import Builder, Job, Method, StopReason, job_node
from openclaw_skill.graphs.result import lost_too_many
from openclaw_skill.graphs.verdict import as_change, requests_for
from openclaw_skill.rollouts import Json, Request, RunOptions, measurements
from openclaw_skill.rollouts.causes import count_failures
from openclaw_skill.rollouts.statistics import Pair, compare_so_far, looks
from openclaw_skill.skills import Skill, SkillsLike
from openclaw_skill.skills.provenance import shaping_tasks
from openclaw_skill.tasks import TaskSet, TasksLike
from openclaw_skill.tasks.splits import task_mark
from openclaw_skill.tasks.transcript import count_tokens

SETTLED, EXHAUSTED = "the difference is clear", "every task that differs was compared"
IDENTICAL = "no task gets anything different, so only a few were run"
_EARLY_STOP = 1.25  # the spread of a forecast whose top is a run of every task


class CompareState(TypedDict, total=False):
    result: Json


@dataclass
class Compare(Method[CompareResult]):
    """The job's skills and first agent are the new side. The old side has its last agent."""

    name = "compare"
    old: Sequence[Skill]
    folder: str | None = None
    # Set by `describe`:
    order: list[tuple[Request, Request]] = field(default_factory=list)  # what to run, the old side first
    differing: int = 0
    subject: str = ""

    def split(self, tasks: TaskSet, seed: int, seen: Set[str]) -> TaskSet:
        return held_out(tasks, {*seen, *shaping_tasks(self.old)})

    def least_rollouts(self, job: Job[Self]) -> int:
        return 2 * looks(len(job.tasks.test))[0]

    def describe(self, job: Job[Self]) -> Json:
        tasks = random.Random(job.seed).sample(list(job.tasks.test), len(job.tasks.test))
        old, new = job.agents[-1], job.agents[0]
        before = requests_for(tasks, [old], as_change(job.skills, self.old, [old]), arm="baseline")
        after = requests_for(tasks, [new], as_change(self.old, job.skills, [new]), arm="new")
        pairs = list(zip(before, after, strict=True))
        keys = [(job.run.key(one), job.run.key(other)) for one, other in pairs]
        differing = [pair for pair, (one, other) in zip(pairs, keys, strict=True) if one != other]
        self.order, self.differing = differing or pairs[: looks(len(pairs))[0]], len(differing)
        self.subject = digest(repr((self.name, keys)))
        number = measurements.due_test(job.run.store, self.subject, reuse=job.run.reuse)
        return {"against": job.keep(self.old), "measurement": number}

    def forecast(self, job: Job[Self], outlook: Outlook) -> Forecast:
        most = 2 * len(self.order) if self.differing else len(self.order)
        spread = min(_EARLY_STOP, math.sqrt(len(self.order) / looks(len(self.order))[0]))
        sizes = [count_tokens(render_skills(side.skills)) for pair in self.order[:100] for side in pair]
        added = (fmean(sizes[::2]) - fmean(sizes[1::2])) / 2  # by the old side, over both sides
        rollouts = PlannedRollouts(job.agents, most / spread, len(looks(len(self.order))) / spread, added)
        return Forecast([rollouts], spread=spread, note="A large difference ends it sooner.")

    def graph(self) -> Builder:
        return StateGraph(CompareState).add_node("contest", job_node(contest)).add_edge(START, "contest")

    async def conclude(self, job: Job[Self], outcome: Json) -> CompareResult:
        result = {**outcome["result"], "changes": _changes(self.old, job.skills)}
        job.run.store.finish_job(result)  # with no "skills", which only a learned result has
        return CompareResult(**result, folder=self.folder, out=job.run.store.folder)


async def contest(job: Job[Compare], _: CompareState) -> CompareState:
    run, order, differing = job.run, job.method.order, job.method.differing
    at_stake = [task_mark(old.task) for old, _ in order[:differing]]
    test = measurements.begin_test(run.store, job.method.subject, at_stake, reuse=run.reuse)
    pairs: list[Pair] = []
    found, reason = None, EXHAUSTED if differing else IDENTICAL
    for count in looks(len(order)):
        batch = [replace(one, measurement=test.id) for pair in order[len(pairs) : count] for one in pair]
        try:
            rollouts = await job.rollouts(batch)
        except BudgetExhausted as error:
            if not pairs:
                raise FatalError(f"nothing was compared, as {error}: run again with a higher limit") from None
            reason = StopReason.of(error).value
            break
        pairs += zip(rollouts[::2], rollouts[1::2], strict=True)
        found = compare_so_far(pairs, len(order), test.tries)
        if found and found.verdict != "unproven" and count < len(order):
            reason = SETTLED
            break
    if found is None:
        raise FatalError(f"no task could be scored: {next(r.error for p in pairs for r in p if r.error)}")

    old, new = zip(*pairs, strict=True)
    for requests, side in zip(zip(*order[: len(pairs)], strict=True), (old, new), strict=True):
        run.tracer.experiment(requests, side)
    run.record("test", "test", {"pairs": [[one.key for one in pair] for pair in pairs]})
    scores = {rollout.key: rollout.score for rollout in (*old, *new)}
    errors = sum(score is None for score in scores.values())
    if not (incomplete := lost_too_many(errors, len(scores))):
        measurements.finish(run.store, test)
    gains = {b.task_id: b.score - a.score for a, b in pairs if a.score is not None and b.score is not None}
    overall = {
        **asdict(found if differing else replace(found, interval=(0.0, 0.0))),
        "verdict": found.verdict,
    }
    result = {
        **overall,
        "errors": errors,
        "by_agent": {job.agents[0].name: overall},
        "stop_reason": reason,
        "usage": run.budget.to_json(),
        "tries": test.tries,
        "failures": {"baseline": count_failures(old), "learned": count_failures(new)},
        "incomplete": incomplete,
        "unchanged": len(job.tasks.test) - differing,
        "fixed": [task for task, gain in gains.items() if gain > 0],
        "broken": [task for task, gain in gains.items() if gain < 0],
    }
    return {"result": result}


def _changes(old: Sequence[Skill], new: Sequence[Skill]) -> dict[str, str]:
    before, after = ({skill.name: skill.version for skill in side} for side in (old, new))
    return {
        name: "added" if name not in before else "removed" if name not in after else "changed"
        for name in sorted(before | after)
        if before.get(name) != after.get(name)
    }


@configured("compare")
async def acompare(
    tasks: TasksLike,
    model: AgentLike | None = None,
    *,
    agent: AgentLike | None = None,
    skills: SkillsLike = None,
    against: SkillsLike = None,
    against_model: AgentLike | None = None,
    seed: int = 0,
    out: str | Path = "runs/compare",
    **options: Unpack[RunOptions],
) -> CompareResult:
    """Compare new skills or a new model with the old, on the tasks that `evaluate` would score.

    Args:
        tasks: A file, a folder of splits, a benchmark checkout or `Task` objects.
        model: The model that attempts them.
        agent: A graph, function or `Agent` that attempts them instead, or an outside CLI that runs `model`.
        skills: The new skills, or a run folder. By default, those that the agent has.
        against: The old skills, a run folder, or "git:REF" for the path `skills` at that revision.
        against_model: The old side's model or agent, if it is another.
        seed: Sets the order of the tasks.
        out: The run folder.
        options: Limits, concurrency and sandbox: see `RunOptions`.
    """
    if against is None and against_model is None:
        raise InputError("there is nothing to compare against: name the old skills or the old model")
    agents = [resolve_agent(model, agent)]
    if against_model is not None:
        rival = resolve_agent(against_model, agent if is_outside(agent) else None)
        agents += [rival] if fingerprint(rival) != fingerprint(agents[0]) else []
    new = read_side(skills)
    old = new if against is None else read_side(against, skills)
    if skills is None and against is not None:
        new = agents[0].own_skills()
    method = Compare(old, str(skills) if isinstance(skills, str | Path) else None)
    return await arun_method(method, tasks, agents, skills=new, seed=seed, out=out, **options)


compare = blocking(acompare)
