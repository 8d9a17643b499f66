"""Suites, read as they are published: PinchBench, QwenClawBench, Harbor and skill-creator's evals."""

from pathlib import Path

from openclaw_skill.sandboxes.base import Limits
from openclaw_skill.tasks.splits import TaskSet
from openclaw_skill.tasks.suites.claw import load_claw_tasks
from openclaw_skill.tasks.suites.evals import load_evals
from openclaw_skill.tasks.suites.harbor import load_harbor_tasks
from openclaw_skill.tasks.suites.table import SuiteTable, suite_table

__all__ = ["SuiteTable", "load_suite", "suite_table"]


def load_suite(
    path: str | Path, *, judge: bool = True, task_skills: bool = False, memory_mb: int = Limits.memory_mb
) -> TaskSet | None:
    """The tasks at `path`, or None if it holds no suite. The options are those of `load_tasks`."""
    place = Path(path).expanduser().resolve()
    tasks = (
        load_evals(place) or load_claw_tasks(place, judge) or load_harbor_tasks(place, task_skills, memory_mb)
    )
    return TaskSet(unsplit=tasks, name=place.name) if tasks else None
