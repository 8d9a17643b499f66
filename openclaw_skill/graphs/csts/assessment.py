"""The models' part of CSN-Assess: the transfer rollouts."""

import asyncio
from collections.abc import Sequence

from openclaw_skill.agents import Agent
from openclaw_skill.graphs.csts import equations
from openclaw_skill.graphs.csts.collective import Lookups, Place, Search, roll_out
from openclaw_skill.graphs.csts.leaks import leaked_literals
from openclaw_skill.graphs.csts.siblings import follow, sibling_places
from openclaw_skill.graphs.csts.views import request_of
from openclaw_skill.skills.tree import Node, Trial
from openclaw_skill.tasks.reference import reference_of

_FRESH_RUN = 1000  # a repeat number that no trajectory of CSN-Gen has


async def plan_transfer(job: Search, place: Place, node: Node) -> None:
    """Fill in the node's trials, none of them run yet: each of the other models on each target."""
    settings = job.method.settings
    siblings = await sibling_places(job, place)
    node.tested_on = "siblings" if siblings else "task"
    node.self_transfer = len(job.agents) == 1
    bar_leaks(job, place, node, has_sibling=bool(siblings))
    if node.error:
        return

    async def trial(target: Place, agent: Agent) -> Trial | None:
        baseline: float | None = 0.0
        if settings.lift:
            baseline = (await roll_out(job, target, agent, None, "baseline", repeat=_repeat(node))).score
        if baseline is None:
            return None
        return Trial(agent=agent.name, task=target.task.id, after=target.after, baseline=baseline)

    panel = [agent for agent in job.agents if agent.name != node.author or node.self_transfer]
    trials = await asyncio.gather(
        *(trial(target, agent) for target in siblings or [place] for agent in panel)
    )
    node.trials = [trial for trial in trials if trial]


def bar_leaks(job: Search, place: Place, node: Node, *, has_sibling: bool) -> None:
    """A worked example needs a sibling task. A written skill that states a result needs a trial on one."""
    settings = job.method.settings
    if not settings.leak_check:
        return
    node.leaks = _leaks(job, place, node)
    if node.origin == "example":
        is_cleared = has_sibling
    else:
        is_cleared = not node.leaks or (has_sibling and settings.assess)
    if not is_cleared:
        node.error = "it gives away this task's solution, and is not tested on a sibling task"


async def run_trials(job: Search, place: Place, node: Node, trials: Sequence[Trial]) -> None:
    """r^k: the reward of a model k that is given the skill. Tran is set once every trial has run."""

    async def run(trial: Trial) -> None:
        target = place
        if trial.task != place.task.id:
            reached = await follow(job, place, job.cached(Lookups).tasks[trial.task])
            assert reached
            target = reached
        agent, keep = job.cached(Lookups).agents[trial.agent], target is not place and _goes_on(target)
        rollout = await roll_out(job, target, agent, node.skill, "transfer", repeat=_repeat(node), keep=keep)
        trial.rollout, trial.reward = rollout.key, rollout.score

    await asyncio.gather(*map(run, trials))
    if all(trial.rollout for trial in node.trials):
        node.transfer = equations.transfer(node.trials)


def _leaks(job: Search, place: Place, node: Node) -> list[str]:
    """From all that the skill's writer was shown."""
    assert node.skill and node.rollout
    store, task = job.run.store, place.task
    skill, request = store.skill(node.skill), f"{request_of(task)}\n{place.step.prompt}"
    told = [store.rollout(node.rollout).feedback, reference_of(task) if job.method.settings.evidence else ""]
    text = f"{skill.description}\n{skill.body}"
    return leaked_literals(text, request, task.answers, store.conversation(node.rollout), *told)


def _goes_on(place: Place) -> bool:
    return place.depth + 1 < len(place.steps)


def _repeat(node: Node) -> int:
    return _FRESH_RUN if node.self_transfer and node.tested_on == "task" else 0
