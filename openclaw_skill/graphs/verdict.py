"""The final test: the one step of learning that sees the test split."""

import logging
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path

from openclaw_skill.agents import Agent
from openclaw_skill.errors import BudgetExhausted, FatalError, InputError
from openclaw_skill.graphs.result import Result
from openclaw_skill.rollouts import Json, Request, Rollout, Run, RunStore
from openclaw_skill.rollouts.statistics import compare, task_scores
from openclaw_skill.skills import Skill, SkillIndex, SkillSet
from openclaw_skill.skills.folder import is_unchanged_export, read_skill
from openclaw_skill.tasks import Task

logger = logging.getLogger(__name__)


def requests_for(
    tasks: Sequence[Task], agents: Sequence[Agent], skills: Sequence[Skill], repeat: int = 0, **tags: str
) -> list[Request]:
    """Each task for each agent, with the skills that a deployed `skill_agent` would choose for it."""
    index = SkillIndex(skills)
    chosen = [(task, index.select(task.prompt)) for task in tasks]
    return [
        Request(task, agent, index.skills, repeat, tags=tags, offered=True)
        if agent.chooses_skills
        else Request(task, agent, picked, repeat, tags=tags)
        for agent in agents
        for task, picked in chosen
    ]


async def prove(
    run: Run,
    tasks: Sequence[Task],
    agents: Sequence[Agent],
    before: Sequence[Skill],
    after: Sequence[Skill],
    stop_reason: str,
) -> Json:
    """Compare two sets of skills on the test split, save the second, and finish the job.

    Hold `2 * len(tasks) * len(agents)` rollouts for this from the start. Returns what
    `Result.from_stored` takes.
    """
    await run.release_reserve()
    run.say(f"Final test on {len(tasks)} held-out tasks")
    without = requests_for(tasks, agents, before, split="test", arm="baseline")
    learned = requests_for(tasks, agents, after, split="test", arm="learned")
    try:
        rollouts = await run.rollouts([*without, *learned])
    except BudgetExhausted as error:
        raise FatalError(f"the final test is unfinished, as {error}: run again with a higher limit") from None
    old, new = rollouts[: len(without)], rollouts[len(without) :]
    run.tracer.experiment(without, old)
    run.tracer.experiment(learned, new)
    keys = [[first.key, second.key] for first, second in zip(old, new, strict=True)]
    run.record("test", "test", {"pairs": keys, "before": [run.store.add_skill(skill) for skill in before]})

    # Both sides or neither, or an outage would change the mix of agents on one side only.
    scored = [
        (request.agent, (first, second))
        for request, first, second in zip(without, old, new, strict=True)
        if None not in (first.score, second.score)
    ]
    pairs = [pair for _, pair in scored]
    if not pairs:
        raise FatalError(f"no test task could be scored: {next(r.error for r in rollouts if r.error)}")
    by_agent = {
        agent.name: _compared(own)
        for agent in agents
        if (own := [pair for owner, pair in scored if owner is agent])
    }
    result = {
        **_compared(pairs),
        "errors": len({rollout.key for rollout in rollouts if rollout.score is None}),
        "by_agent": by_agent,
        "stop_reason": stop_reason,
        "usage": run.budget.to_json(),
        "skills": save_skills(run.store, after),
    }
    run.store.finish_job(result)
    run.say(str(Result.from_stored(result, run.store)).partition("\n")[0])
    return result


def _compared(pairs: Sequence[tuple[Rollout, Rollout]]) -> Json:
    comparison = compare(task_scores(old for old, _ in pairs), task_scores(new for _, new in pairs))
    assert comparison is not None
    return {**asdict(comparison), "verdict": comparison.verdict}


def save_skills(store: RunStore, skills: Sequence[Skill]) -> list[str]:
    """Write the run's `skills/`, and clear away what earlier jobs left there. Returns the versions."""
    versions = [store.add_skill(skill) for skill in skills]
    folder, names = store.folder / "skills", {skill.name for skill in skills}
    for place in (folder / name for name in names):
        if os.path.lexists(place) and not is_unchanged_export(place):
            _set_aside(place, store.folder / "edited-skills")
    SkillSet(skills).save(folder)
    for old in list(folder.iterdir()):
        if old.name not in names and old.is_dir() and is_unchanged_export(old):
            with suppress(InputError):  # the store has no copy, so somebody else put it there
                store.skill(read_skill(old).version)
                shutil.rmtree(old)
    return versions


def _set_aside(edited: Path, folder: Path) -> None:
    """Which names a job will need is known only once it is paid for, too late to refuse."""
    places = (folder / (f"{edited.name}.{number}" if number > 1 else edited.name) for number in count(1))
    free = next(place for place in places if not os.path.lexists(place))
    folder.mkdir(exist_ok=True)
    shutil.move(edited, free)
    logger.warning("%s was written or changed by hand, so it is kept as %s.", edited, free)
