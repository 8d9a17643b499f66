"""CSN-Assess: the judges' scores, and the transfer rollouts."""

import asyncio
import json
from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from openclaw_skill.agents import Agent
from openclaw_skill.errors import Unscorable
from openclaw_skill.graphs.csts import equations
from openclaw_skill.graphs.csts.collective import (
    Lookups,
    Place,
    Search,
    report_failure,
    roll_out,
    siblings_of,
)
from openclaw_skill.graphs.csts.decomposition import authored_steps, step_names
from openclaw_skill.graphs.csts.leaks import leaked_literals
from openclaw_skill.graphs.running import prompt
from openclaw_skill.models import ModelLike
from openclaw_skill.skills.tree import Link, Node, Trial
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.transcript import shorten

_STEP_CHARACTERS = 4000
_FRESH_RUN = 1000  # a repeat number that no trajectory of CSN-Gen has
_Mark = Literal[1, 2, 3, 4, 5]


class Marks(BaseModel):
    clarity: _Mark
    executability: _Mark
    completeness: _Mark
    relevance: _Mark


async def judge(job: Search, place: Place, node: Node) -> None:
    """Fill in q^j and Q. A judge sees the step and the skill, but not its author or the other judges."""
    assert node.skill
    request = prompt(
        __package__,
        "judge",
        step=json.dumps(shorten(place.step.prompt, _STEP_CHARACTERS), ensure_ascii=False),
        skill=json.dumps(job.run.store.skill(node.skill).body, ensure_ascii=False),
    )

    async def opinion(model: ModelLike) -> tuple[str, float | None]:
        judge = job.run.model(model, "judge")
        try:
            marks = await judge.structured(request, Marks, max_tokens=64)
        except Unscorable as error:
            report_failure(job, judge, error)
            return judge.name, None
        return judge.name, (fmean(dict(marks).values()) - 1) / 4

    for number, (name, mark) in enumerate(await asyncio.gather(*map(opinion, job.method.judges)), 1):
        node.judgements[f"{name} #{number}" if name in node.judgements else name] = mark
    node.quality = equations.quality(node.judgements.values())


async def plan_transfer(job: Search, place: Place, node: Node) -> None:
    """Fill in the node's trials, none of them run yet: each of the other models on each target."""
    assert node.skill and node.rollout
    settings, store = job.method.settings, job.run.store
    reached = await asyncio.gather(*(_follow(job, place, task) for task in siblings_of(job, place)))
    siblings = [target for target in reached if target]
    node.tested_on = "siblings" if siblings else "task"
    node.self_transfer = len(job.agents) == 1
    if settings.leak_check:
        request = f"{place.task.prompt}\n{place.step.prompt}"
        text, messages = store.skill(node.skill).body, store.messages(node.rollout)
        feedback = store.rollout(node.rollout).feedback
        node.leaks = leaked_literals(text, request, place.task.answers, messages, feedback)
        if not siblings and (node.leaks or node.origin == "example"):
            node.error = "it gives away this task's solution, and there is no sibling task to test it on"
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


async def run_trials(job: Search, place: Place, node: Node, trials: Sequence[Trial]) -> None:
    """r^k: the reward of a model k that is given the skill. Tran is set once every trial has run."""

    async def run(trial: Trial) -> None:
        target = place
        if trial.task != place.task.id:
            reached = await _follow(job, place, job.cached(Lookups).tasks[trial.task])
            assert reached
            target = reached
        agent, keep = job.cached(Lookups).agents[trial.agent], target is not place and _goes_on(target)
        rollout = await roll_out(job, target, agent, node.skill, "transfer", repeat=_repeat(node), keep=keep)
        trial.rollout, trial.reward = rollout.key, rollout.score

    await asyncio.gather(*map(run, trials))
    if all(trial.rollout for trial in node.trials):
        node.transfer = equations.transfer(node.trials)


async def _follow(job: Search, place: Place, sibling: Task) -> Place | None:
    """Bring a sibling to the same step, with the same skills. None if no model gets it there.

    Most of these rollouts have already run, as the earlier layers' baselines and trials.
    """
    steps = authored_steps(sibling, job.method.settings) if step_names(sibling) else place.steps
    target = Place(sibling, steps, ())
    for link in place.path:
        tries = [(skill, agent) for skill in dict.fromkeys([None, link.skill]) for agent in job.agents]
        for skill, agent in tries:
            rollout = await roll_out(job, target, agent, skill, "transfer" if skill else "baseline")
            if job.method.settings.solves(rollout.score):
                break
        else:
            return None
        target = Place(sibling, steps, [*target.path, Link(node=link.node, skill=skill, rollout=rollout.key)])
    return target


def _goes_on(place: Place) -> bool:
    return place.depth + 1 < len(place.steps)


def _repeat(node: Node) -> int:
    return _FRESH_RUN if node.self_transfer and node.tested_on == "task" else 0
