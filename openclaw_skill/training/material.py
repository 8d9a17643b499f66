"""What a run folder, or a set of tasks, gives to train on and to hold out."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.graphs.compare.sides import read_side
from openclaw_skill.graphs.csts import load_trees, training_layers
from openclaw_skill.graphs.csts.decomposition import verifiers_of
from openclaw_skill.models import ModelLike
from openclaw_skill.rollouts import Json, RunStore, database
from openclaw_skill.skills import Skill, SkillIndex, SkillSet, SkillsLike
from openclaw_skill.skills.provenance import shaping_tasks
from openclaw_skill.tasks import Task, TaskSet, TasksLike, load_tasks
from openclaw_skill.tasks.generated import GENERATED, regenerate
from openclaw_skill.tasks.splits import SHARES, task_mark
from openclaw_skill.training.borrowing import Borrower, without_answers

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exercise:
    """A subtask t_m with its reward, its rival skills S_m and its start state. A whole task is one too."""

    task: Task
    rivals: Sequence[SkillSet]
    after: str | None = None


@dataclass(frozen=True)
class HeldOut:
    """Tasks that are never trained on. They take turns at the `skills`, if there are several sets."""

    tasks: TaskSet
    skills: Sequence[SkillSet] = ()


class Material:
    """`source` is a run folder, whose latest job counts, or else tasks."""

    def __init__(
        self, source: TasksLike | None, tasks: TasksLike | None = None, skills: Sequence[SkillsLike] = ()
    ) -> None:
        self.run = run_folder(source)
        if not self.run and source is not None and tasks is not None:
            raise InputError("`tasks` take the place of a run's, and no run folder was given")
        self._tasks = tasks if self.run or source is None else source
        self._given = [read_side(one) for one in ([skills] if isinstance(skills, str | Path) else skills)]
        self.config: Json = {}
        self.kind, self._trees, self._first, self._last = "", [], SkillSet(), SkillSet()
        if self.run:
            with RunStore(self.run) as store:
                if not (jobs := store.jobs()):
                    raise InputError(f"{self.run} holds no job")
                self.kind, self.config, self._trees = jobs[-1].kind, jobs[-1].config, load_trees(store)
                self._first = SkillSet(map(store.skill, self.config.get("given", ())))
            self._last = read_side(self.run) if jobs[-1].result else self._first

    @property
    def is_search(self) -> bool:
        """A search takes all of its train tasks, and all tasks if they have no splits."""
        return bool(self._trees) and "splits" not in self.config

    @cached_property
    def splits(self) -> TaskSet:
        tasks = self._load()
        searched = {(tree.task, tree.prompt) for tree in self._trees}
        seen = shaping_tasks([skill for skills in (self._first, *self._given) for skill in skills])
        if "splits" in self.config:
            tasks = _as_split(tasks, self.config["splits"])
        elif self.is_search:
            tasks = replace(tasks, train=tasks.unsplit or tasks.train, unsplit=())
        elif tasks.unsplit or (tasks.train and tasks.test):
            tasks = tasks.for_learning(self.config.get("seed", 0), seen)
        if self._tasks is None:
            self._check_verifiers([task for task in tasks.train if (task.id, task.prompt) in searched])
        # What a search has solved cannot be held out any more. Any other copy of a held-out task stays so.
        trained = {task_mark(task) for task in tasks.train if (task.id, task.prompt) in searched}
        val, test = (
            [task for task in split if not task.unrunnable and task_mark(task) not in trained]
            for split in (tasks.val, tasks.test)
        )
        held = set(map(task_mark, (*val, *test)))
        train = [task for task in tasks.train if not task.unrunnable and task_mark(task) not in held]
        return TaskSet(train, val, test, name=tasks.name)

    @cached_property
    def splits_if_known(self) -> TaskSet | None:
        """SFT can do without tasks, unless they were given."""
        if not self.run and self._tasks is None:
            return None
        try:
            return self.splits
        except InputError as error:
            if self._tasks is not None:
                raise
            logger.warning("Without the run's tasks there is no validation or final test: %s.", error)
            return None

    def held_out(self) -> HeldOut:
        return HeldOut(self.splits_if_known or TaskSet(), self._given or [self._last])

    def exercises(self, finisher: ModelLike | None = None) -> list[Exercise]:
        """A search's layers, and whole train tasks under the skills from after and before any other run."""
        found = self._layers(finisher) if self._trees and not self._given else []
        if self._given or not self.is_search:
            indexes = [SkillIndex(skills) for skills in self._given or (self._last, self._first)]
            for index in indexes:
                index.prepare(task.prompt for task in self.splits.train)
            for task in self.splits.train:
                chosen = (without_answers(task.prompt, index.select(task.prompt)) for index in indexes)
                found.append(Exercise(task, list({_versions(one): one for one in chosen}.values())))
        if not found and self.is_search:
            raise InputError(f"no subtask in {self.run} has a skill that does not give away its solution")
        if not found:
            raise InputError(
                f"{self.splits.name}: the train split is empty, and test tasks are never trained on"
            )
        return found

    def _layers(self, finisher: ModelLike | None) -> list[Exercise]:
        assert self.run
        train = self.splits if self.is_search else replace(self.splits, val=(), test=())
        with RunStore(self.run) as store:
            layers, borrower = training_layers(store, train, finisher), Borrower(store)
        return [
            Exercise(layer.task, [SkillSet([skill]) for skill in skills], layer.after)
            for layer in layers
            if (skills := borrower.skills_for(layer.id.rpartition("/")[0], layer.skills))
        ]

    def _load(self) -> TaskSet:
        if self._tasks is not None:
            return load_tasks(self._tasks)
        if (name := self.config.get("tasks", "")).startswith(GENERATED):
            return regenerate(name)
        if not Path(name).exists():
            raise InputError(f"a run folder holds no verifiers, and there is no {name!r}: pass the tasks")
        return load_tasks(name)

    def _check_verifiers(self, tasks: Sequence[Task]) -> None:
        searched = {tree.task: tree.verifiers for tree in self._trees}
        for task in tasks:
            if searched[task.id] not in (None, verifiers_of(task)):
                raise InputError(
                    f"task {task.id} was searched with another verifier than it loads with: pass the tasks"
                )


def run_folder(source: object) -> Path | None:
    folder = Path(source).expanduser() if isinstance(source, str | Path) else None
    return folder if folder and (folder / database.FILE).is_file() else None


def _as_split(tasks: TaskSet, ids: Json) -> TaskSet:
    """The splits that the run drew. Rows that were added since are in none."""
    splits = {}
    for split in SHARES:
        known = {task.id: task for task in tasks.unsplit or getattr(tasks, split) or tasks.train}
        if missing := [task_id for task_id in ids[split] if task_id not in known]:
            raise InputError(f"{tasks.name} does not hold task {missing[0]} of the run's {split} split")
        splits[split] = [known[task_id] for task_id in ids[split]]
    return TaskSet(splits["train"], splits["val"], splits["test"], name=tasks.name)


def _versions(skills: Sequence[Skill]) -> tuple[str, ...]:
    return tuple(skill.version for skill in skills)
