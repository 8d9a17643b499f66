"""Conversations as token ids, with the assistant's turns marked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Action:
    """One assistant turn: `tokens[start:end]` of its row."""

    start: int
    end: int
    sampled: Sequence[float] = ()  # the log-probability that the sampler gave each token


@dataclass(frozen=True)
class TokenRow:
    tokens: list[int]
    actions: list[Action]
    advantage: float = 0.0
    weight: float = 0.0  # of each of its actions in the batch's loss

    @property
    def trained(self) -> int:
        return sum(action.end - action.start for action in self.actions)


@dataclass(frozen=True)
class PolicyRollout:
    """A rollout of the policy on one subtask under one skill."""

    subtask: int
    skill: str
    reward: float | None  # None: unscored, and `error` says why
    rows: Sequence[TokenRow]
    error: str | None = None
    cause: str = ""  # of a failure that was more than a wrong answer, as `Rollout.stop` names it


def join_turns(turns: Iterable[tuple[list[int], list[int], Sequence[float]]]) -> list[TokenRow]:
    """Rows from (prompt, reply, log-probabilities). A turn continues a row only if its prompt really does."""
    rows: list[TokenRow] = []
    for prompt, reply, sampled in turns:
        continues = rows and prompt[: len(rows[-1].tokens)] == rows[-1].tokens
        earlier = rows.pop().actions if continues else []
        rows.append(
            TokenRow(prompt + reply, [*earlier, Action(len(prompt), len(prompt) + len(reply), sampled)])
        )
    return rows
