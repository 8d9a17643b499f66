"""Scored transcripts, and how train tasks are dealt into batches."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from langchain_core.messages import BaseMessage

from openclaw_skill.errors import InputError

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
    """A transcript of a train task, which can be run again."""

    task_id: str = ""


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def deal(items: Sequence[T], hands: int, step: int, seed: int) -> list[T]:
    """A step's even share of the items, which are shuffled again for each epoch."""
    epoch, hand = divmod(step - 1, hands)
    return random.Random(f"{seed}/{epoch}").sample(items, len(items))[hand::hands]
