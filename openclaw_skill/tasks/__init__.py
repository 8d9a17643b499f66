"""Tasks, verifiers, task files and splits."""

from openclaw_skill.tasks.command import Command
from openclaw_skill.tasks.loading import TasksLike, load_tasks
from openclaw_skill.tasks.rubric import Rubric
from openclaw_skill.tasks.score import Attempt, Score, Verifier
from openclaw_skill.tasks.splits import TaskSet, split_tasks
from openclaw_skill.tasks.task import Subtask, Task, Turn
from openclaw_skill.tasks.verifiers import Number, Regex, choice, exact_match, squad, token_f1

__all__ = [
    "Attempt",
    "Command",
    "Number",
    "Regex",
    "Rubric",
    "Score",
    "Subtask",
    "Task",
    "TaskSet",
    "TasksLike",
    "Turn",
    "Verifier",
    "choice",
    "exact_match",
    "load_tasks",
    "split_tasks",
    "squad",
    "token_f1",
]
