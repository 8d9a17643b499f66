"""Train, selection and test splits."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.tasks.copies import Copies, find_copies
from openclaw_skill.tasks.marks import among_seen, task_mark, without_environment
from openclaw_skill.tasks.task import Task

__all__ = ["SHARES", "TaskSet", "split_tasks", "task_mark"]

logger = logging.getLogger(__name__)

SHARES = {"train": 0.4, "val": 0.2, "test": 0.4}
_TRAIN, _VAL, _TEST = range(3)  # from the least held out to the most


@dataclass(frozen=True)
class TaskSet:
    """Either given splits, or `unsplit` tasks that are all evaluated and are split only for learning."""

    train: Sequence[Task] = ()
    val: Sequence[Task] = ()
    test: Sequence[Task] = ()
    unsplit: Sequence[Task] = ()
    name: str = "tasks"

    def __post_init__(self) -> None:
        for split in (*SHARES, "unsplit"):
            tasks = getattr(self, split)
            if repeated := _repeated_ids(tasks):
                tasks = [_with_own_id(task) if task.id in repeated else task for task in tasks]
                object.__setattr__(self, split, tasks)
                for task_id, count in _repeated_ids(tasks).items():
                    raise InputError(f"{self.name}: {count} tasks have the id {task_id!r}")

    def __iter__(self) -> Iterator[Task]:
        return iter((*self.train, *self.val, *self.test, *self.unsplit))

    def __len__(self) -> int:
        return len(self.train) + len(self.val) + len(self.test) + len(self.unsplit)

    def for_evaluation(self, seen: Set[str] = frozenset()) -> Sequence[Task]:
        """The tasks to score, less those whose marks are in `seen` and their near copies."""
        if not (tasks := self.unsplit or self.test):
            raise InputError(f"{self.name}: the test split is empty")
        if not seen:
            return list(tasks)
        shaped = _shaped(find_copies([*tasks, *self.train, *self.val]), seen)
        kept = [task for index, task in enumerate(tasks) if index not in shaped]
        if not kept:
            raise self._nothing_held_out()
        if left_out := len(tasks) - len(kept):
            logger.warning(
                "%d of %d tasks shaped the skill or are near copies of such tasks, and are left out.",
                left_out,
                len(tasks),
            )
        return kept

    def for_learning(self, seed: int = 0, seen: Set[str] = frozenset()) -> "TaskSet":
        """Three splits, none of them empty. A task that is in two stays in the more held-out one.

        Tasks whose marks are in `seen`, and their near copies, are kept out of the test split.
        """
        if skipped := [task for task in self if task.unrunnable]:
            first = f"{skipped[0].id}: {skipped[0].unrunnable}"
            logger.warning("%d tasks cannot run, and are left out (%s).", len(skipped), first)
        if self.unsplit:
            runnable = [task for task in self.unsplit if not task.unrunnable]
            tasks = split_tasks(runnable, seed, self.name, seen=seen)
            if seen and tasks.train and tasks.val and not tasks.test:
                raise self._nothing_held_out()
        else:
            tasks = replace(self, test=self.for_evaluation(seen))
            if not tasks.val:  # many data sets are published with only train and test
                runnable = [task for task in tasks.train if not task.unrunnable]
                parts = split_tasks(runnable, seed) if len(runnable) >= len(SHARES) else TaskSet(runnable)
                tasks = replace(tasks, train=[*parts.train, *parts.test], val=parts.val)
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

    def _nothing_held_out(self) -> InputError:
        return InputError(
            f"{self.name}: no task is held out, because every one that could be has shaped the skill "
            "or is a near copy of one that did: add new tasks"
        )


def split_tasks(
    tasks: Sequence[Task], seed: int = 0, name: str = "tasks", *, seen: Set[str] = frozenset()
) -> TaskSet:
    """Each task draws its split from the seed and its own content. Near copies follow their original."""
    copies = find_copies(tasks)
    draws = _draws(copies, seed)
    places = {index: _place(draw) for index, draw in draws.items()}
    families: dict[str, list[int]] = defaultdict(list)
    for index in copies.originals:
        families[tasks[index].family].append(index)
    for members in families.values():
        _fill_empty(members, draws, places, donors=(_TRAIN, _VAL))
    _fill_empty(copies.originals, draws, places, donors=(_TRAIN, _VAL, _TEST))

    # Groups that a later row has joined take the less held-out place, so nothing moves into test.
    group_places: dict[int, int] = defaultdict(lambda: _TEST)
    for index, place in places.items():
        group = copies.groups[index]
        group_places[group] = min(group_places[group], place)
    shaped = _shaped(copies, seen)
    splits: list[list[Task]] = [[] for _ in SHARES]
    # In the order of the draws, so that any start of a split is a fair sample of it.
    for index in sorted(range(len(tasks)), key=lambda index: draws[copies.groups[index]]):
        place = group_places[copies.groups[index]]
        splits[_TRAIN if place == _TEST and index in shaped else place].append(tasks[index])
    return TaskSet(splits[_TRAIN], splits[_VAL], splits[_TEST], name=name)


def _repeated_ids(tasks: Sequence[Task]) -> dict[str, int]:
    return {task_id: count for task_id, count in Counter(task.id for task in tasks).items() if count > 1}


def _with_own_id(task: Task) -> Task:
    """The default id leaves out the conversation, setup and environment, by which tasks may also differ."""
    return replace(task, id=f"{task.id}-{task_mark(task)[-6:]}") if task.id == task.default_id else task


def _draws(copies: Copies, seed: int) -> dict[int, float]:
    """A number from 0 to 1 for each original. Its environment counts only where its text is taken."""
    draws, taken = {}, set()
    for index in copies.originals:
        text = without_environment(copies.marks[index])
        content = copies.marks[index] if text in taken else text
        taken.add(text)
        draws[index] = int.from_bytes(hashlib.sha256(f"{seed} {content}".encode()).digest()[:8]) / 2**64
    return draws


def _place(draw: float) -> int:
    if draw < SHARES["train"]:
        return _TRAIN
    return _VAL if draw < 1 - SHARES["test"] else _TEST


def _fill_empty(
    members: Sequence[int], draws: dict[int, float], places: dict[int, int], donors: Sequence[int]
) -> None:
    """Give each split that none of three or more members drew the member that came closest."""
    if len(members) < len(SHARES):
        return
    if all(places[index] != _TEST for index in members):
        # Not the first two, which were learned from while they were alone.
        places[max(members[2:], key=draws.__getitem__)] = _TEST
    for place, middle in ((_TRAIN, 0.0), (_VAL, 0.5)):
        sizes = Counter(places[index] for index in members)
        donor = next((donor for donor in donors if sizes[donor] > 1), None)
        if not sizes[place] and donor is not None:
            spare = {index: abs(draws[index] - middle) for index in members if places[index] == donor}
            places[min(spare, key=spare.__getitem__)] = place


def _shaped(copies: Copies, seen: Set[str]) -> set[int]:
    """The positions of the seen tasks and their near copies."""
    known = among_seen(copies.marks, seen)
    groups = {group for group, is_seen in zip(copies.groups, known, strict=True) if is_seen}
    return {index for index, group in enumerate(copies.groups) if group in groups}


def _content(task: Task) -> str:
    return fingerprint(task_mark(task), task.environment) if task.environment else task_mark(task)
