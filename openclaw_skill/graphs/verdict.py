"""The final test: the one step of learning that sees the test split."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

from openclaw_skill.agents import Agent
from openclaw_skill.collector import collector_paused
from openclaw_skill.errors import BudgetExhausted, FatalError
from openclaw_skill.fingerprint import digest
from openclaw_skill.graphs.result import Result, lost_too_many
from openclaw_skill.graphs.saving import UNPROVEN, save_skills
from openclaw_skill.models.usage import dollars
from openclaw_skill.rollouts import Json, Request, Rollout, Run, RunStore, measurements
from openclaw_skill.rollouts.causes import count_failures
from openclaw_skill.rollouts.statistics import Pair, compare
from openclaw_skill.skills import Skill, SkillIndex
from openclaw_skill.skills.links import ALWAYS
from openclaw_skill.skills.provenance import proven_with, shaped_by, shaping_tasks
from openclaw_skill.skills.skill import MANUAL_ONLY
from openclaw_skill.tasks import Task, TaskSet
from openclaw_skill.tasks.history import earlier_requests
from openclaw_skill.tasks.splits import task_mark


def requests_for(
    tasks: Sequence[Task],
    agents: Sequence[Agent],
    skills: Sequence[Skill],
    repeat: int = 0,
    measurement: str = "",
    **tags: str,
) -> list[Request]:
    """Each task for each agent, with the skills that a deployed `skill_agent` would choose for it."""
    index = SkillIndex(skills)
    chosen: list[Sequence[Skill]] = [()] * len(tasks)
    if skills and not all(agent.chooses_skills for agent in agents):
        index.prepare(task.prompt for task in tasks)
        chosen = [index.select(task.prompt, earlier_requests(task.history)) for task in tasks]
    with collector_paused():
        return [
            Request(task, agent, index.skills, repeat, tags=tags, offered=True, measurement=measurement)
            if agent.chooses_skills
            else Request(task, agent, picked, repeat, tags=tags, measurement=measurement)
            for agent in agents
            for task, picked in zip(tasks, chosen, strict=True)
        ]


def left_out(name: str) -> Skill:
    """What takes a skill's place to measure its absence: an empty namesake that is never chosen.

    It also hides an agent's own skill of that name, and keeps the last of the others from being a lone
    skill, which every request would get.
    """
    return Skill(name, "Not in use.", metadata={MANUAL_ONLY: "true"})


def as_change(before: Sequence[Skill], after: Sequence[Skill], agents: Sequence[Agent]) -> list[Skill]:
    """The skills that measure `after`. One that only `before` has is taken from the agents too."""
    removed = {skill.name for skill in before} - {skill.name for skill in after}
    return [*after, *map(left_out, sorted(removed & {skill.name for skill in own_skills(agents)}))]


def kept_on(skills: Sequence[Skill], agents: Sequence[Agent]) -> list[Skill]:
    """A new skill would switch off a node's lone one, so the change also marks that as always used."""
    names = {skill.name for skill in skills}
    lone = {one.name: one for agent in agents for one in agent.lone_skills() if one.name not in names}
    if not lone or names <= {skill.name for skill in own_skills(agents)}:
        return []
    return [replace(one, metadata={**one.metadata, ALWAYS: "true"}) for one in lone.values()]


def used_names(store: RunStore, agent: Agent, rollouts: Iterable[Rollout]) -> list[str]:
    """The skills that these rollouts got. After an outage, an agent's own choice is not known."""
    names: dict[str, None] = {}
    for one in rollouts:
        if one.skills and (one.score is not None or not agent.chooses_skills):
            names |= dict.fromkeys(store.skill(version).name for version in one.skills)
    return list(names)


async def prove(
    run: Run,
    splits: TaskSet,
    agents: Sequence[Agent],
    before: Sequence[Skill],
    after: Sequence[Skill],
    stop_reason: str,
) -> Json:
    """Compare two sets of skills on the test split, save the second unless it is worse, and finish the job.

    It spends what `jobs.reserve` kept back. Returns what `Result.from_stored` takes.
    """
    await run.release_reserve()
    tasks = splits.test
    run.say(f"Final test on {len(tasks)} held-out tasks")
    without = requests_for(tasks, agents, before, split="test", arm="baseline")
    marked = [] if set(after) == set(before) else kept_on(after, agents)
    learned = requests_for(
        tasks, agents, [*as_change(before, after, agents), *marked], split="test", arm="learned"
    )
    keys = [list(map(run.key, side)) for side in (without, learned)]
    at_stake = [] if keys[0] == keys[1] else list(map(task_mark, tasks))
    test = measurements.begin_test(run.store, digest(repr(keys)), at_stake, reuse=run.reuse)
    requests = [replace(one, measurement=test.id) for one in (*without, *learned)]
    _refuse_if_hopeless(run, requests)
    try:
        rollouts = await run.rollouts(requests)
    except BudgetExhausted as error:
        raise FatalError(f"the final test is unfinished, as {error}: run again with a higher limit") from None
    old, new = rollouts[: len(without)], rollouts[len(without) :]
    run.tracer.experiment(without, old)
    run.tracer.experiment(learned, new)
    pairs = list(zip(old, new, strict=True))
    versions = [run.store.add_skill(skill) for skill in before]
    run.record("test", "test", {"pairs": [[one.key for one in pair] for pair in pairs], "before": versions})

    if not (overall := _compared(pairs, test.tries)):
        raise FatalError(f"no test task could be scored: {next(r.error for r in rollouts if r.error)}")
    by_agent = {
        agent.name: own
        for number, agent in enumerate(agents)
        if (own := _compared(pairs[number * len(tasks) :][: len(tasks)], test.tries))
    }
    scores = {rollout.key: rollout.score for rollout in rollouts}  # the sides may share a rollout
    errors = list(scores.values()).count(None)
    has_gaps = lost_too_many(errors, len(scores))
    after = with_provenance(before, after, splits, agents)
    save_skills(run.store, before if overall["verdict"] == "worse" else after)
    if (run.store.folder / UNPROVEN).is_dir():
        save_skills(run.store, (), UNPROVEN)
    result = {
        **overall,
        "errors": errors,
        "by_agent": by_agent,
        "stop_reason": str(stop_reason),
        "usage": run.budget.to_json(),
        "skills": [run.store.add_skill(skill) for skill in after],
        "tries": test.tries,
        "failures": {"baseline": count_failures(old), "learned": count_failures(new)},
        "incomplete": has_gaps or lost_too_many(run.budget.outages, run.budget.rollouts),
    }
    run.store.finish_job(result)
    if not has_gaps:
        measurements.finish(run.store, test)
    run.say(str(Result.from_stored(result, run.store)).partition("\n")[0])
    return result


def _refuse_if_hopeless(run: Run, requests: Sequence[Request]) -> None:
    """Money that is spent on part of a test buys no verdict."""
    if run.budget.purse.is_limited:
        keys = set(map(run.key, requests))
        least = (len(keys) - len(run.store.find_rollouts(keys))) * min(run.budget.rollout_costs())
        if least > (left := max(0, run.budget.purse.left)):
            raise FatalError(
                f"the final test needs about {dollars(least)}, and the budget of money has {dollars(left)}"
                " left: run again with a higher limit"
            )


def with_provenance(
    before: Sequence[Skill], after: Sequence[Skill], splits: TaskSet, agents: Sequence[Agent]
) -> list[Skill]:
    """`after` as it is saved: each new skill knows the tasks that shaped it, and the skills beside it."""
    shaping = [task_mark(task) for task in (*splits.train, *splits.val)]
    marked = [] if set(after) == set(before) else kept_on(after, agents)
    after = [skill if skill in before else shaped_by(skill, shaping) for skill in after]
    company = [*after, *own_skills(agents)]
    return [skill if skill in before else proven_with(skill, company) for skill in after] + marked


def _compared(pairs: Sequence[Pair], tries: int) -> Json | None:
    comparison = compare(pairs, tries)
    return {**asdict(comparison), "verdict": comparison.verdict} if comparison else None


def seen_by(agents: Sequence[Agent], skills: Sequence[Skill] = ()) -> frozenset[str]:
    """The marks of the tasks that shaped these skills or the agents' own, which are not held out."""
    return shaping_tasks([*skills, *own_skills(agents)])


def own_skills(agents: Sequence[Agent]) -> list[Skill]:
    return [skill for agent in agents for skill in agent.own_skills()]
