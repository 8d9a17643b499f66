"""Train, selection and test splits."""

import logging
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.tasks.task import Task
from openclaw_skill.unspaced import UNSPACED

logger = logging.getLogger(__name__)

SHARES = {"train": 0.4, "val": 0.2, "test": 0.4}
_NEAR_IDENTICAL = 0.8  # Jaccard similarity of word triples
_COMMON = 50  # a triple in more tasks than this is their shared template
_WORD = re.compile(rf"[^\W{UNSPACED}]+|[{UNSPACED}]")  # without spaces, a character is a word


@dataclass(frozen=True)
class TaskSet:
    """Either given splits, or `unsplit` tasks that are all evaluated and are split only for learning."""

    train: Sequence[Task] = ()
    val: Sequence[Task] = ()
    test: Sequence[Task] = ()
    unsplit: Sequence[Task] = ()
    name: str = "tasks"

    def __post_init__(self) -> None:
        for split in (self.train, self.val, self.test, self.unsplit):
            for task_id, count in Counter(task.id for task in split).items():
                if count > 1:
                    raise InputError(f"{self.name}: {count} tasks have the id {task_id!r}")

    def __iter__(self) -> Iterator[Task]:
        return iter((*self.train, *self.val, *self.test, *self.unsplit))

    def __len__(self) -> int:
        return len(self.train) + len(self.val) + len(self.test) + len(self.unsplit)

    def for_evaluation(self, seen: Set[str] = frozenset()) -> Sequence[Task]:
        if not (tasks := self.unsplit or self.test):
            raise InputError(f"{self.name}: the test split is empty")
        return [task for task in tasks if not seen or task_mark(task) not in seen]

    def for_learning(self, seed: int = 0, seen: Set[str] = frozenset()) -> "TaskSet":
        """Three splits, none of them empty. A task that is in two stays in the more held-out one."""
        if skipped := [task for task in self if task.unrunnable]:
            first = f"{skipped[0].id}: {skipped[0].unrunnable}"
            logger.warning("%d tasks cannot run, and are left out (%s).", len(skipped), first)
        runnable = [task for task in self.unsplit if not task.unrunnable]
        tasks = split_tasks(runnable, seed, self.name) if self.unsplit else self
        held_out: set[str] = set()
        kept = {}
        for split in reversed(SHARES):
            given = [(task, _content(task)) for task in getattr(tasks, split) if not task.unrunnable]
            kept[split] = [task for task, content in given if content not in held_out]
            if not kept[split]:
                cause = "holds only copies of held-out tasks" if given else "is empty"
                hint = ": learning needs more tasks that differ from each other" if self.unsplit else ""
                raise InputError(f"{self.name}: the {split} split {cause}{hint}")
            if copies := len(given) - len(kept[split]):
                logger.warning("%d %s tasks are copies of held-out tasks, and are left out.", copies, split)
            held_out.update(content for _, content in given)
        return replace(tasks, train=kept["train"], val=kept["val"], test=kept["test"], unsplit=())


def split_tasks(tasks: Sequence[Task], seed: int = 0, name: str = "tasks") -> TaskSet:
    """A seeded split that keeps near-identical tasks together and spreads each family over all splits."""
    groups = _near_identical_groups(sorted(tasks, key=lambda task: task.id))
    random.Random(seed).shuffle(groups)
    groups.sort(key=lambda group: (group[0].family, -len(group)))
    splits: dict[str, list[Task]] = {split: [] for split in SHARES}
    for group in groups:
        splits[min(SHARES, key=lambda split: len(splits[split]) / SHARES[split])].extend(group)
    return TaskSet(splits["train"], splits["val"], splits["test"], name=name)


def task_mark(task: Task) -> str:
    """A short hash of what the agent is given, whatever the task's id and check."""
    return _content(task)[:12]


def _content(task: Task) -> str:
    return fingerprint(task.prompt, task.files, task.setup, task.pictures, task.followups, task.environment)


def _triples(task: Task) -> frozenset[int]:
    texts = (part if isinstance(part, str) else fingerprint(part) for part in task.files.values())
    extras = [fingerprint(task.pictures, task.environment)] if task.pictures or task.environment else []
    words = _WORD.findall(" ".join([task.prompt, task.setup, *texts]).casefold())
    triples = zip(words, words[1:], words[2:], strict=False) if len(words) > 2 else [tuple(words)]
    return frozenset(hash((*triple, *extras)) for triple in triples)


def _near_identical_groups(tasks: Sequence[Task]) -> list[list[Task]]:
    triples = [_triples(task) for task in tasks]
    frequency = Counter(triple for found in triples for triple in found)
    # Wording that most tasks share says nothing about which of them are twins.
    common = min(_COMMON, max(3, len(tasks) // 2))
    distinctive = [frozenset(t for t in found if frequency[t] <= common) or found for found in triples]

    leaders = list(range(len(tasks)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    holders: dict[int, list[int]] = defaultdict(list)
    first_with: dict[frozenset[int], int] = {}
    for index, found in enumerate(distinctive):
        twins = [first_with.setdefault(found, index)]
        if twins == [index]:
            rare = [triple for triple in found if 1 < frequency[triple] <= common]
            shared = Counter(other for triple in rare for other in holders[triple])
            for other, count in shared.items():
                if count >= _NEAR_IDENTICAL * (len(found) + len(distinctive[other]) - count):
                    twins.append(other)
            for triple in rare:
                holders[triple].append(index)
        for twin in twins:
            leaders[leader(twin)] = leader(index)

    groups: dict[int, list[Task]] = defaultdict(list)
    for index, task in enumerate(tasks):
        groups[leader(index)].append(task)
    return list(groups.values())
