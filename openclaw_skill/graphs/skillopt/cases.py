"""Scored transcripts, and how train tasks are dealt into batches."""

import random
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from langchain_core.messages import BaseMessage

from openclaw_skill.errors import InputError
from openclaw_skill.graphs.publishing import read_task, scrubber_for
from openclaw_skill.rollouts import Rollout, RunStore
from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import Edit
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.verifiers import normalise

T = TypeVar("T")


@dataclass(frozen=True)
class Evidence:
    """A scored transcript from outside the run, such as a production trace."""

    messages: Sequence[BaseMessage]
    score: float
    feedback: str = ""

    def __post_init__(self) -> None:
        if not 0 <= self.score <= 1:
            raise InputError(f"the score of a transcript must be from 0 to 1, not {self.score}")

    @property
    def failed(self) -> bool:
        return self.score < 1


@dataclass(frozen=True)
class Case(Evidence):
    """A transcript for a proposer. With a `task_id` it is of a train task, which can be run again."""

    task_id: str = ""


class TrainSplit:
    """The train tasks by id, and a scrubber that has read all that the optimizer was shown."""

    def __init__(
        self, tasks: Sequence[Task], store: RunStore, own: Skill, traces: Sequence[Evidence]
    ) -> None:
        self.tasks, self.scrub = {task.id: task for task in tasks}, scrubber_for(tasks, own)
        self._store, self._read = store, set[str]()
        for trace in traces:
            self.scrub.read_messages(trace.messages)

    def case(self, rollout: Rollout) -> Case:
        """What the optimizer is about to see, the scrubber reads first."""
        assert rollout.score is not None
        messages = self._store.messages(rollout.key)
        if rollout.key not in self._read:
            self._read.add(rollout.key)
            read_task(self.scrub, self.tasks[rollout.task_id])
            self.scrub.read_messages(messages)
            self.scrub.read(rollout.feedback)
        return Case(messages, rollout.score, rollout.feedback, rollout.task_id)

    def read(self, keys: Iterable[str]) -> None:
        for key in keys:
            if key not in self._read:
                self.case(self._store.rollout(key))


def memorised(edits: Sequence[Edit], train: Collection[Task]) -> set[str]:
    """The tasks whose own answer, which no other task shares, is written in the edits."""
    text = " ".join(edit.text for edit in edits)
    uses = Counter(task.answers[0] for task in train if task.answers)
    return {t.id for t in train if t.answers and uses[t.answers[0]] == 1 and quotes(text, t.answers[0])}


def quotes(text: str, answer: str) -> bool:
    return f" {normalise(answer)} " in f" {normalise(text)} "


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def deal(items: Sequence[T], hands: int, step: int, seed: int) -> list[T]:
    """A step's even share of the items, which are shuffled again for each epoch."""
    epoch, hand = divmod(step - 1, hands)
    return random.Random(f"{seed}/{epoch}").sample(items, len(items))[hand::hands]
