"""The validation gate: a candidate passes only if it is strictly better on the selection split."""

import math
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

Id = TypeVar("Id", bound=Hashable)
_ROUNDING = 1e-9  # 0.1 + 0.2 does not beat 0.3
_SMALLEST_WAVE = 8


@dataclass(frozen=True)
class Decision:
    passed: bool
    before: float | None  # both means are over the `compared` tasks
    after: float | None
    compared: int
    unscored: bool = False  # errors hid most results, so this says nothing about the candidate


def decide(
    before: Mapping[Id, float | None], after: Mapping[Id, float | None], *, ties: bool = False
) -> Decision:
    """Compare over the tasks scored on both sides, since an error is not a zero."""
    pairs = _pairs(before, after)
    if 2 * len(pairs) <= sum(1 for task in after if before[task] is not None):
        return Decision(False, None, None, len(pairs), unscored=bool(after))
    old, new = zip(*pairs, strict=True)
    return Decision(_wins(_gain(pairs), ties), fmean(old), fmean(new), len(pairs))


async def run_gate(
    before: Mapping[Id, float | None],
    score_wave: Callable[[Sequence[Id]], Awaitable[Sequence[float | None]]],
    *,
    early: bool = True,
    ties: bool = False,
) -> Decision:
    """`decide`, scoring no more tasks than it takes. A candidate that passes was scored on all of them.

    The incumbent's worst tasks go first (equal ones in the order of `before`), in waves that grow, and
    scoring stops once perfect scores on the rest could not save the candidate.
    """
    waiting = sorted(before, key=lambda task: math.inf if (score := before[task]) is None else score)
    after: dict[Id, float | None] = {}
    growth = 1
    while waiting:
        lead = _gain(_pairs(before, {**after, **dict.fromkeys(waiting, 1.0)}))
        if early and not _wins(lead, ties):
            break
        # Fewer tasks than the best possible lead cannot settle anything, so they may as well run at once.
        size = max(math.ceil(lead), _SMALLEST_WAVE) * growth if early else len(waiting)
        wave, waiting, growth = waiting[:size], waiting[size:], growth * 2
        after.update(zip(wave, await score_wave(wave), strict=True))
    return decide(before, after, ties=ties)


def _pairs(before: Mapping[Id, float | None], after: Mapping[Id, float | None]) -> list[tuple[float, float]]:
    both = ((before[task], score) for task, score in after.items())
    return [(old, new) for old, new in both if old is not None and new is not None]


def _gain(pairs: Sequence[tuple[float, float]]) -> float:
    return math.fsum(new - old for old, new in pairs)


def _wins(gain: float, ties: bool) -> bool:
    return gain > (-_ROUNDING if ties else _ROUNDING)
