"""Leave each skill out in turn, on the tasks that use it."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypedDict, Unpack, get_args

from langgraph.graph import START, StateGraph

from openclaw_skill.agents.prompt import render_skills
from openclaw_skill.agents.resolve import AgentLike, resolve_agent
from openclaw_skill.bridge import blocking, in_thread
from openclaw_skill.errors import BudgetExhausted, FatalError, InputError
from openclaw_skill.graphs.audit.ablation import Ablation
from openclaw_skill.graphs.audit.findings import AuditResult, Flaw, SkillAudit, SkillVerdict
from openclaw_skill.graphs.audit.flaws import flaws_in, unreadable_in
from openclaw_skill.graphs.configured import configured
from openclaw_skill.graphs.evaluation import held_out, measurement_of
from openclaw_skill.graphs.forecast import Forecast, Outlook, PlannedRollouts
from openclaw_skill.graphs.jobs import arun_method
from openclaw_skill.graphs.method import Builder, Job, Method, StopReason, job_node
from openclaw_skill.graphs.result import lost_too_many
from openclaw_skill.graphs.verdict import left_out, requests_for, used_names
from openclaw_skill.rollouts import Json, Request, Rollout, RunOptions, measurements
from openclaw_skill.rollouts.causes import count_failures
from openclaw_skill.skills import Skill, SkillsLike, load_skills
from openclaw_skill.tasks import TaskSet, TasksLike
from openclaw_skill.tasks.transcript import count_tokens


class AuditState(TypedDict, total=False):
    errors: int
    failures: dict[str, int]
    stop_reason: StopReason


@dataclass
class Audit(Method[AuditResult]):
    name = "audit"
    runs: int
    flaws: list[Flaw]
    rollouts: dict[str, Rollout] = field(default_factory=dict)  # by key

    def split(self, tasks: TaskSet, seed: int, seen: Set[str]) -> TaskSet:
        return held_out(tasks, seen)

    def describe(self, job: Job[Self]) -> Json:
        return {"runs": self.runs, "measurement": measurement_of(job, self.name).id}

    def forecast(self, job: Job[Self], outlook: Outlook) -> Forecast:
        """Between one run of each skill that is used, and the repeats that `runs` allows."""
        (agent,), tasks = job.agents, len(job.tasks.test)
        if agent.chooses_skills:
            looked, first = tasks, 2 * tasks
        else:
            chosen = (request.skills for request in requests_for(job.tasks.test, job.agents, job.skills))
            looked, first = 0, sum(1 + len(skills) for skills in chosen if skills)
        low = looked + first
        high = max(low, min(self.runs * tasks, looked + self.runs * first))
        rollouts = PlannedRollouts(job.agents, math.sqrt(low * high), self.runs / 2)
        return Forecast([rollouts], spread=math.sqrt(high / low) if low else 1)

    def graph(self) -> Builder:
        return StateGraph(AuditState).add_node("leave_out", job_node(leave_out)).add_edge(START, "leave_out")

    async def conclude(self, job: Job[Self], outcome: Json) -> AuditResult:
        skills = list(map(SkillAudit.model_validate, job.run.store.records("skillaudit").values()))
        totals = {**outcome, "tasks": len(job.tasks.test), "usage": job.run.budget.to_json()}
        job.run.store.finish_job({**totals, "verdicts": Counter(skill.verdict for skill in skills)})
        return AuditResult(skills, self.flaws, **totals, out=job.run.store.folder)


async def leave_out(job: Job[Audit], _: AuditState) -> AuditState:
    measurement, reason = measurement_of(job, Audit.name), StopReason.FINISHED
    try:
        ablations = await _plan(job, measurement.id)
        used = [ablation for ablation in ablations if ablation.without]
        job.run.say(f"Leaving out each of {len(used)} used skills: {job.cost(_requests(used)):,} rollouts")
        await _run(job, used, len(used))
    except BudgetExhausted as error:
        raise FatalError(f"the audit is unfinished, as {error}: run again with a higher limit") from None
    try:
        while undecided := _to_repeat(job, used):
            job.run.say(f"Another run for {', '.join(ablation.name for ablation in undecided)}")
            await _run(job, undecided, len(used))
    except BudgetExhausted as error:
        reason = StopReason.of(error)

    rollouts = list(job.method.rollouts.values())
    errors = sum(rollout.score is None for rollout in rollouts)
    if rollouts and errors == len(rollouts):
        raise FatalError(f"no task could be scored: {rollouts[0].error}")
    for ablation in sorted(ablations, key=lambda one: (get_args(SkillVerdict).index(one.verdict), one.name)):
        job.record(ablation.name, ablation.finding())
        job.run.record("ablation", ablation.name, {"pairs": [[a.key, b.key] for a, b in ablation.pairs]})
    for number, flaw in enumerate(job.method.flaws, 1):
        job.record(str(number), flaw)
    if not lost_too_many(errors, len(rollouts)):
        measurements.finish(job.run.store, measurement)
    return {"errors": errors, "failures": count_failures(rollouts), "stop_reason": reason}


async def _plan(job: Job[Audit], measurement: str) -> list[Ablation]:
    (agent,) = job.agents
    whole = await in_thread(requests_for, job.tasks.test, job.agents, job.skills, 0, measurement)
    if agent.chooses_skills:
        names = [used_names(job.run.store, agent, [one]) for one in await _rollouts(job, whole)]
        # These are not scored: an agent that reaches for a skill when it is stuck would seem hurt by it.
        whole = [replace(request, repeat=1) for request in whole]
    else:
        names = [[skill.name for skill in request.skills] for request in whole]
    users = defaultdict(list)
    for request, got in zip(whole, names, strict=True):
        for name in got:
            users[name].append(request)

    ablations, audited = [], _in_play(agent.own_skills(), job.skills)
    job.run.record("audited", "audited", {"skills": job.keep(audited)})
    for skill in audited:
        with_it, without = users[skill.name], []
        if with_it:
            rest = [*(other for other in job.skills if other.name != skill.name), left_out(skill.name)]
            tasks, repeat = [request.task for request in with_it], with_it[0].repeat
            without = requests_for(tasks, job.agents, rest, repeat, measurement, without=skill.name)
        ablations.append(Ablation(skill.name, count_tokens(render_skills([skill])), without, with_it))
    return ablations


def _to_repeat(job: Job[Audit], ablations: Sequence[Ablation]) -> list[Ablation]:
    """Those nearest to a verdict, as far as the cost of `runs` evaluations allows."""
    limit = min(job.method.runs * len(job.tasks.test), job.budget.limit)
    room, chosen = limit - job.budget.rollouts, []
    for ablation in sorted(ablations, key=lambda one: -one.lean):
        if ablation.is_worth_repeating and ablation.runs < job.method.runs:
            cost = job.cost(ablation.requests())
            if cost <= room:
                room -= cost
                chosen.append(ablation)
    return chosen


async def _run(job: Job[Audit], ablations: Sequence[Ablation], among: int) -> None:
    rollouts = iter(await _rollouts(job, _requests(ablations)))
    for ablation in ablations:
        ablation.add([next(rollouts) for _ in range(2 * len(ablation.without))], among)


def _requests(ablations: Sequence[Ablation]) -> list[Request]:
    return [request for ablation in ablations for request in ablation.requests()]


async def _rollouts(job: Job[Audit], requests: Sequence[Request]) -> list[Rollout]:
    rollouts = await job.rollouts(requests)
    job.method.rollouts.update((rollout.key, rollout) for rollout in rollouts)
    return rollouts


def _in_play(own: Sequence[Skill], given: Sequence[Skill]) -> list[Skill]:
    return list({skill.name: skill for skill in (*own, *given)}.values())


@configured("audit")
async def aaudit(
    tasks: TasksLike,
    model: AgentLike | None = None,
    *,
    agent: AgentLike | None = None,
    skills: SkillsLike = None,
    runs: int = 4,
    out: str | Path = "runs/audit",
    **options: Unpack[RunOptions],
) -> AuditResult:
    """Find which skills help, hurt or are never used, on the tasks that `evaluate` would score.

    Args:
        tasks: A file, a folder of splits, a benchmark checkout or `Task` objects.
        model: The model that attempts them.
        agent: A graph, function or `Agent` that attempts them instead, or an outside CLI that runs `model`.
        skills: The skills to audit, besides those that the agent has.
        runs: Undecided skills get up to this many runs, within the cost of as many evaluations.
        out: The run folder.
        options: Limits, concurrency and sandbox: see `RunOptions`.
    """
    if runs < 1:
        raise InputError(f"runs must be at least 1, not {runs}")
    target, given = resolve_agent(model, agent), load_skills(skills)
    if not (audited := _in_play(target.own_skills(), given)):
        raise InputError("there is no skill to audit: name a folder of skills, or an agent that has some")
    method = Audit(runs, [*unreadable_in(skills), *await in_thread(flaws_in, audited)])
    return await arun_method(method, tasks, target, skills=given, out=out, **options)


audit = blocking(aaudit)
