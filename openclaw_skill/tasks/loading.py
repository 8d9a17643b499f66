"""From whatever the user has to a `TaskSet`."""

from collections.abc import Iterable
from pathlib import Path

from openclaw_skill.tasks.splits import TaskSet
from openclaw_skill.tasks.task import Task

TasksLike = str | Path | TaskSet | Iterable[Task]


def load_tasks(source: TasksLike) -> TaskSet:
    if isinstance(source, TaskSet):
        return source
    if not isinstance(source, str | Path):
        return TaskSet(unsplit=tuple(source))
    raise NotImplementedError
