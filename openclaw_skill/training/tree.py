"""Rows merged into prefix trees, so that a shared history or skill is computed once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from openclaw_skill.models.local.context import common_length
from openclaw_skill.training.rows import Action, TokenRow

# What a process runs when it has fewer passes than the others, which wait for it in each one.
IDLE = TokenRow([0, 0], [Action(1, 2, [0.0])])
NEGLIGIBLE = 0.05
PATHS_PER_TOKEN = 8  # attention copies the keys of each row's whole path: this many times the budget at most


@dataclass(frozen=True)
class Chain:
    """Tokens that follow one another both in the tree's layout and in some row."""

    start: int
    end: int
    before: list[int]  # where the tokens that precede them in that row lie


class PrefixTree:
    """The input of one forward pass: its chains laid end to end, with no padding."""

    def __init__(self) -> None:
        self.rows: list[TokenRow] = []
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self.chains: list[Chain] = []
        # One entry for each trained token of each row. A branch's first token is predicted at the fork.
        self.predicted_at: list[int] = []
        self.targets: list[int] = []
        self.action: list[int] = []
        self.path_tokens = 0
        self._path: list[int] = []

    @property
    def idle(self) -> bool:
        return self.rows[0] is IDLE

    def shared(self, row: TokenRow) -> int:
        """In sorted order no earlier row shares more with this one than the last does."""
        return common_length(self.rows[-1].tokens[:-1], row.tokens[:-1]) if self.rows else 0

    def add(self, row: TokenRow) -> None:
        shared, start = self.shared(row), len(self.tokens)
        before = self._path[:shared]
        self.rows.append(row)
        self.tokens += row.tokens[shared:-1]  # nothing is predicted from the last token
        self.positions += range(shared, len(row.tokens) - 1)
        if len(self.tokens) > start:
            self.chains.append(Chain(start, len(self.tokens), before))
            self.path_tokens += len(row.tokens) - 1
        self._path = [*before, *range(start, len(self.tokens))]
        for action in row.actions:
            self.predicted_at += self._path[action.start - 1 : action.end - 1]
            self.targets += row.tokens[action.start : action.end]
            self.action += [self.action[-1] + 1 if self.action else 0] * (action.end - action.start)


def pack(
    rows: Sequence[TokenRow], budget: int, processes: int = 1, enough: float = math.inf
) -> list[list[PrefixTree]]:
    """The passes of each process, equal in number. A pass holds `budget` tokens, or one longer row.

    A pass that has `enough` tokens also ends where the next row shares next to nothing with it.
    """
    ordered = sorted(rows, key=lambda row: row.tokens)
    shares = [_fill(share, budget, enough) for share in _deal(ordered, processes)]
    passes = max(1, *map(len, shares))
    return [trees + _fill([IDLE] * (passes - len(trees)), 0, 0) for trees in shares]


def _deal(rows: list[TokenRow], processes: int) -> list[list[TokenRow]]:
    """Runs of neighbours, which share the most, with about the same number of new tokens in each."""
    costs = [
        len(row.tokens) - (common_length(rows[i - 1].tokens, row.tokens) if i else 0) + 1
        for i, row in enumerate(rows)
    ]
    shares: list[list[TokenRow]] = [[] for _ in range(processes)]
    total = sum(costs)
    for row, cost, end in zip(rows, costs, accumulate(costs), strict=True):
        shares[int((end - cost / 2) * processes / total)].append(row)
    return shares


def _fill(rows: list[TokenRow], budget: int, enough: float) -> list[PrefixTree]:
    trees: list[PrefixTree] = []
    for row in rows:
        size, shared = (len(trees[-1].tokens), trees[-1].shared(row)) if trees else (0, 0)
        full = size + len(row.tokens) - 1 - shared > budget
        crowded = trees and trees[-1].path_tokens + len(row.tokens) - 1 > PATHS_PER_TOKEN * budget
        if not trees or full or crowded or (size >= enough and shared <= NEGLIGIBLE * size):
            trees.append(PrefixTree())
        trees[-1].add(row)
    return trees
