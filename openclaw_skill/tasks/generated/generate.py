"""From a seed to three splits of tasks."""

import json
import random
from collections.abc import Sequence
from typing import get_args

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.generated.checks import Checker
from openclaw_skill.tasks.generated.draft import Difficulty, TaskDraft
from openclaw_skill.tasks.generated.families import FAMILIES
from openclaw_skill.tasks.splits import TaskSet
from openclaw_skill.tasks.task import Subtask, Task

MAX_STEPS = 4
GENERATED = "generated:"


def generate_tasks(
    families: str | Sequence[str] = tuple(FAMILIES),
    *,
    steps: int | Sequence[int] = 2,
    difficulty: Difficulty = "easy",
    train: int = 4,
    val: int = 4,
    test: int = 8,
    seed: int = 0,
    max_turns: int | None = None,
) -> TaskSet:
    """File and shell tasks. A split does not change with the size of another, or with the other families.

    Args:
        families: One or more kinds of task, by default all.
        steps: The subtasks of a task, from 1 to 4. Several numbers are taken in turn.
        difficulty: "easy", "medium" (paths need quoting) or "hard" (inputs are hidden and hold traps).
        train: Train tasks for each family.
        val: Selection tasks for each family.
        test: Test tasks for each family.
        seed: Sets the tasks' names and contents.
        max_turns: An agent's model calls: by default one for each step and one more, doubled on hard tasks.
    """
    names = [families] if isinstance(families, str) else list(families)
    lengths = [steps] if isinstance(steps, int) else list(steps)
    for name in names:
        if name not in FAMILIES:
            raise InputError(f"there is no task family {name!r}: choose from {', '.join(FAMILIES)}")
    if not lengths or not all(1 <= length <= MAX_STEPS for length in lengths):
        raise InputError(f"a generated task has 1 to {MAX_STEPS} steps, not {steps}")
    if difficulty not in get_args(Difficulty):
        raise InputError(f"difficulty is one of {', '.join(get_args(Difficulty))}, not {difficulty!r}")

    def split(title: str, count: int) -> list[Task]:
        return [
            _task(name, f"{name}-{title}-{index}", lengths[index % len(lengths)], difficulty, seed, max_turns)
            for index in range(count)
            for name in names
        ]

    counts = {"train": train, "val": val, "test": test}
    arguments = {"families": names, "steps": lengths, "difficulty": difficulty, **counts, "seed": seed}
    name = GENERATED + json.dumps({**arguments, "max_turns": max_turns})
    return TaskSet(split("train", train), split("val", val), split("test", test), name=name)


def regenerate(name: str) -> TaskSet:
    """The tasks again, from the name of a generated set. A run folder keeps that name."""
    return generate_tasks(**json.loads(name.removeprefix(GENERATED)))


def _task(
    family: str, task_id: str, length: int, difficulty: Difficulty, seed: int, max_turns: int | None
) -> Task:
    draft = TaskDraft(random.Random(f"{seed} {task_id}"), difficulty)
    FAMILIES[family](draft)
    steps = tuple(draft.steps[:length])
    return Task(
        " ".join(step.prompt for step in steps),
        id=task_id,
        verifier=Checker(steps),
        family=family,
        subtasks=tuple(Subtask(step.prompt, Checker((step,)), step.name) for step in steps),
        files=draft.files,
        setup=draft.setup,
        tools=("exec",),
        max_turns=max_turns or (length + 1) * (2 if draft.hard else 1),
        metadata={"difficulty": difficulty, "values": draft.values},
    )
