"""Tasks, verifiers, task files and splits. To call this package is to run the command `tasks`."""

import sys
from importlib import import_module
from types import ModuleType

from openclaw_skill.tasks.all_of import AllOf
from openclaw_skill.tasks.command import Command
from openclaw_skill.tasks.environments import FinalState
from openclaw_skill.tasks.loading import TasksLike, load_tasks
from openclaw_skill.tasks.open_eval import OpenEval
from openclaw_skill.tasks.rubric import Rubric
from openclaw_skill.tasks.score import Attempt, Score, Verifier
from openclaw_skill.tasks.simulated_user import SimulatedUser
from openclaw_skill.tasks.splits import TaskSet, split_tasks
from openclaw_skill.tasks.task import Subtask, Task, Turn
from openclaw_skill.tasks.tool_calls import ToolCalls
from openclaw_skill.tasks.verifiers import Number, Regex, choice, exact_match, squad, token_f1

__all__ = [
    "AllOf",
    "Attempt",
    "Command",
    "FinalState",
    "Number",
    "OpenEval",
    "Regex",
    "Rubric",
    "Score",
    "SimulatedUser",
    "Subtask",
    "Task",
    "TaskSet",
    "TasksLike",
    "ToolCalls",
    "Turn",
    "Verifier",
    "choice",
    "exact_match",
    "load_tasks",
    "split_tasks",
    "squad",
    "token_f1",
]


class _CommandToo(ModuleType):
    """Python binds `openclaw_skill.tasks` to this package, so no function could keep that name."""

    @property
    def __call__(self) -> object:
        return import_module("openclaw_skill.mining").tasks  # late, since it imports this package


sys.modules[__name__].__class__ = _CommandToo
