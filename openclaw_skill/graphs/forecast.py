"""What a method expects to do. `dry_run/` turns that into tokens, money and time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from openclaw_skill.agents import Agent
from openclaw_skill.models import ModelLike

LEARNING = 1.65  # the spread of a method whose work depends on what it finds


@dataclass(frozen=True)
class Outlook:
    """What is known of the tasks beforehand, from a sample or as a guess."""

    failing: float = 0.5  # the share of them that fail with the starting skills
    transcript_tokens: float = 0  # of one rollout
    turns: float = 1  # the agent's model calls in one rollout
    graded: float = 0.25  # of the failures, the share with a partial score


@dataclass(frozen=True)
class PlannedRollouts:
    agents: Sequence[Agent]  # who share them equally
    count: float
    waits: float = 1  # how many groups of them run one after another
    skill_tokens: float = 0  # that a prompt holds beyond the starting skills, on average
    part: float = 1  # of a whole task, for rollouts of one step


@dataclass(frozen=True)
class PlannedCalls:
    """Model calls outside rollouts, with the tokens of each."""

    model: ModelLike
    role: str
    count: float
    sent: float
    received: float
    waits: float = 1


@dataclass(frozen=True)
class Forecast:
    """The middle of what is likely. The final test is part of it."""

    rollouts: Sequence[PlannedRollouts] = ()
    calls: Sequence[PlannedCalls] = ()
    spread: float = 1  # the work may well be this many times more, or less
    note: str = ""  # what would take it outside that range

    @property
    def count(self) -> float:
        return sum(part.count for part in self.rollouts)

    def times(self, factor: float) -> Self:
        return replace(
            self,
            rollouts=[replace(p, count=p.count * factor, waits=p.waits * factor) for p in self.rollouts],
            calls=[replace(p, count=p.count * factor, waits=p.waits * factor) for p in self.calls],
        )

    def then(self, *others: "Forecast") -> Self:
        parts: list[Forecast] = [self, *others]
        return replace(
            self,
            rollouts=[part for one in parts for part in one.rollouts],
            calls=[part for one in parts for part in one.calls],
        )
