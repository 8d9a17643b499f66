"""The other tasks of a family, each brought by its own steps to the one that a skill is for."""

import asyncio
from collections.abc import Sequence
from itertools import islice

from openclaw_skill.graphs.csts.collective import Lookups, Place, Search, family_of, roll_out, steps_of
from openclaw_skill.graphs.csts.decomposition import can_be_split, step_names
from openclaw_skill.skills.tree import Link, Step
from openclaw_skill.skills.words import words
from openclaw_skill.tasks import Task

_LEAST_LIKENESS = 1 / 3  # of two steps that a model worded


def siblings_of(job: Search, place: Place) -> list[Task]:
    """Other tasks of the family. Where authors gave steps, these have the same names up to this one."""
    task, depth = place.task, place.depth + 1
    alike = (
        other
        for other in job.cached(Lookups).families[family_of(task)]
        if other.id != task.id and step_names(other)[:depth] == step_names(task)[:depth]
        if len(place.steps) == 1 or can_be_split(other)
    )
    return list(islice(alike, job.method.settings.siblings))


async def sibling_places(job: Search, place: Place) -> list[Place]:
    reached = await asyncio.gather(*(follow(job, place, task) for task in siblings_of(job, place)))
    return [target for target in reached if target]


async def follow(job: Search, place: Place, sibling: Task) -> Place | None:
    """The sibling at its own step that is like this one. None if it has none, or no model gets it there.

    Most of these rollouts have already run, as the earlier layers' baselines and trials.
    """
    if step_names(sibling):
        steps, depths = await steps_of(job, sibling), list[int | None](range(place.depth + 1))
    elif len(place.steps) == 1:
        return Place(sibling, [place.step.model_copy(update={"prompt": sibling.prompt})], ())
    else:
        steps = await steps_of(job, sibling)
        depths = [_counterpart(step, steps) for step in place.steps[: place.depth + 1]]
    *earlier, goal = depths
    if goal is None:
        return None
    skills = {depth: link.skill for depth, link in zip(earlier, place.path, strict=True)}
    target = Place(sibling, steps, ())
    for depth in range(goal):
        if not (link := await _step_on(job, target, skills.get(depth))):
            return None
        target = Place(sibling, steps, [*target.path, link])
    return target


def _counterpart(step: Step, steps: Sequence[Step]) -> int | None:
    """The depth of the step with the same name, or else with most words in common."""

    def likeness(depth: int) -> float:
        ours, theirs = (set(words(f"{one.name} {one.prompt}")) for one in (step, steps[depth]))
        shared = 2 * len(ours & theirs) / max(1, len(ours) + len(theirs))
        return 1 + shared if step.name.casefold() == steps[depth].name.casefold() else shared

    best = max(range(len(steps)), key=likeness)
    return best if likeness(best) >= _LEAST_LIKENESS else None


async def _step_on(job: Search, place: Place, winner: str | None) -> Link | None:
    """The first good try, unaided and then with the path's skill, or else the best that earns anything."""
    best, link = 0.0, None
    for skill in dict.fromkeys([None, winner]):
        for agent in job.agents:
            rollout = await roll_out(job, place, agent, skill, "transfer" if skill else "baseline")
            if rollout.score and rollout.score > best:
                best, link = rollout.score, Link(node="", skill=skill, rollout=rollout.key)
            if job.method.settings.is_good(best):
                return link
    return link
