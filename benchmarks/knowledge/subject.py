"""A task set of this benchmark, with what its agent is told."""

import random
from collections import defaultdict
from dataclasses import dataclass

from openclaw_skill.errors import InputError
from openclaw_skill.tasks import TaskSet

SIZES = (20, 12, 40)  # train, val, test


@dataclass(frozen=True)
class Subject:
    name: str
    tasks: TaskSet
    system_prompt: str = ""
    credit: str = ""


def group_of(task):
    """The wordings of one question, which share a split and count once in an interval."""
    return task.metadata.get("group", task.id)


def split(tasks, sizes):
    """Whole groups in a seeded order. The test split takes what is left, up to its size."""
    grouped = defaultdict(list)
    for task in tasks:
        grouped[group_of(task)].append(task)
    groups, splits = list(grouped.values()), ([], [], [])
    random.Random(0).shuffle(groups)
    for group in groups:
        for chosen, size in zip(splits, sizes, strict=True):
            if len(chosen) + len(group) <= size:
                chosen += group
                break
    if not all(splits):
        raise InputError(f"{len(tasks)} usable tasks are too few for splits of {sizes}")
    return TaskSet(*splits)
