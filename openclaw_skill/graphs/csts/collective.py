"""Who takes part in a search, and what they work on."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from openclaw_skill.agents import Agent
from openclaw_skill.errors import Unscorable
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.graphs.csts.decomposition import decompose, step_task
from openclaw_skill.graphs.csts.settings import SearchSettings
from openclaw_skill.graphs.method import Job, Method, R
from openclaw_skill.graphs.publishing import new_skill
from openclaw_skill.models import Model, ModelLike
from openclaw_skill.rollouts import Request, Rollout
from openclaw_skill.skills import Library, Skill
from openclaw_skill.skills.tree import Layer, Link, Step, Tree
from openclaw_skill.tasks import Task

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Searcher(Method[R]):
    """What the nodes see of `CSTS`. The models M_1 ... M_N are the job's agents."""

    synthesizer: ModelLike  # it also decomposes tasks and finishes unchecked steps
    judges: Sequence[ModelLike]
    settings: SearchSettings
    library: Library | None = None
    siblings: Sequence[Task] = ()  # further tasks that transfer may be measured on


Search = Job[Searcher[Any]]


@dataclass(frozen=True)
class Place:
    """A task, part-way through: its steps, and the path taken so far."""

    task: Task
    steps: Sequence[Step]
    path: Sequence[Link]

    @property
    def depth(self) -> int:
        return len(self.path)

    @property
    def step(self) -> Step:
        return self.steps[self.depth]

    @property
    def after(self) -> str | None:
        return self.path[-1].rollout if self.path else None


class Lookups:
    """What a search works out once: ask for `job.cached(Lookups)`."""

    def __init__(self, job: Search) -> None:
        self.agents = {agent.name: agent for agent in job.agents}
        self.tasks = {task.id: task for task in (*job.method.siblings, *job.tasks.train)}
        self.families: dict[str | None, list[Task]] = defaultdict(list)
        # One order for the whole family, so that its trees share their siblings' baselines.
        for task in sorted(self.tasks.values(), key=lambda task: fingerprint(job.seed, task.id)):
            if family_of(task) is not None and not task.unrunnable:
                self.families[family_of(task)].append(task)
        self.steps: dict[str, list[Step]] = {}
        self.subtasks: dict[tuple[object, ...], Task] = {}
        self.blanks: dict[tuple[str, str], Skill] = {}
        self.failed: set[tuple[str, str]] = set()


async def steps_of(job: Search, task: Task) -> list[Step]:
    """A task has the same steps in its own tree and as a sibling."""
    if task.id not in (known := job.cached(Lookups).steps):
        model = job.run.model(job.method.synthesizer, "decomposer")
        known.setdefault(task.id, await decompose(task, model, job.method.settings))
    return known[task.id]


def place_of(job: Search, tree: Tree, layer: Layer) -> Place:
    return Place(job.cached(Lookups).tasks[tree.task], tree.steps, tree.path_to(layer))


async def roll_out(
    job: Search,
    place: Place,
    agent: Agent,
    skill: str | None,
    role: str,
    *,
    repeat: int = 0,
    keep: bool = True,
) -> Rollout:
    """One try at the place's subtask, in a fork of the state that its path left."""
    subtasks = job.cached(Lookups).subtasks
    key = place.task.id, place.depth, *((step.prompt, step.reward, *step.criteria) for step in place.steps)
    if key not in subtasks:
        subtasks[key] = step_task(place.task, place.steps, place.depth, job.method.synthesizer)
    skills = [job.run.store.skill(skill)] if skill else []
    tags = {"split": "train", "role": role, "subtask": place.step.name or str(place.depth + 1)}
    [rollout] = await job.rollouts([Request(subtasks[key], agent, skills, repeat, place.after, keep, tags)])
    return rollout


def report_failure(job: Search, model: Model, error: Unscorable) -> None:
    """Once for each model and role. The search goes on without the reply, which must not pass unseen."""
    if (model.name, model.role) not in (failed := job.cached(Lookups).failed):
        failed.add((model.name, model.role))
        logger.warning("A %s failed, and the search goes on without its reply: %s", model.role, error)


def blank_skill(job: Search, task: Task, title: str) -> Skill:
    """A name and a description for the whole of a task, from what its family has in common."""
    family, known = family_of(task), job.cached(Lookups)
    if family is None:
        return new_skill(title, [task])
    if (family, title) not in known.blanks:
        known.blanks[family, title] = new_skill(title, known.families[family] or [task])
    return known.blanks[family, title]


def family_of(task: Task) -> str | None:
    """Unlabelled questions count as one family. Unlabelled workspace tasks may have nothing in common."""
    return task.family or (None if task.needs_sandbox else "")
