"""Scores and paired gains. Repeats of one task are averaged first, since they are not independent."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from openclaw_skill.rollouts.rollout import Rollout

Verdict = Literal["improved", "unproven", "worse"]
Pair = tuple[Rollout, Rollout]  # one task and agent, before and after a change
_FALSE_PROOFS = 0.05  # the most that all tries on one test split may risk together


@dataclass(frozen=True)
class Comparison:
    baseline: float  # both means are over the pairs that were scored on both sides
    score: float
    interval: tuple[float, float]  # of the gain, however the unscored rollouts would have gone
    tasks: int

    @property
    def verdict(self) -> Verdict:
        low, high = self.interval
        return "improved" if low > 0 else "worse" if high < 0 else "unproven"


def compare(pairs: Sequence[Pair], tries: int = 1) -> Comparison | None:
    """None if no pair was scored on both sides. `tries` counts the verdicts on these tasks, with this one."""
    scored = [(old, new) for old, new in pairs if old.score is not None and new.score is not None]
    if not scored:
        return None
    before = _by_task((old.task_id, _or(old, 0)) for old, _ in scored)
    after = _by_task((new.task_id, _or(new, 0)) for _, new in scored)
    worst, best = (_by_task((pair[0].task_id, _gain(*pair, lost)) for pair in pairs) for lost in (0, 1))
    interval = gain_interval(worst, tries)[0], gain_interval(best, tries)[1]
    return Comparison(fmean(before), fmean(after), interval, len(before))


def confidence(tries: int) -> float:
    """95% at the first try, 98.3% at the second. The upper tails of all tries add up to `_FALSE_PROOFS`."""
    return 1 - 2 * _FALSE_PROOFS / (tries * (tries + 1))


def gain_interval(gains: Sequence[float], tries: int = 1) -> tuple[float, float]:
    """A t interval with two imaginary tasks added (half a win, half a loss, one tie).

    Without them, three wins out of three would have no variance and count as proof. For pass/fail
    scores this is Agresti and Min's adjustment for matched pairs.
    """
    from scipy.special import stdtrit  # slow to import, and an evaluation never needs it

    if len(gains) < 2:
        return -1.0, 1.0
    largest = max(map(abs, gains)) or 1.0
    count = len(gains) + 2
    mean = sum(gains) / count
    variance = (sum(gain**2 for gain in gains) + largest**2) / count - mean**2
    margin = float(stdtrit(len(gains) - 1, (1 + confidence(tries)) / 2)) * math.sqrt(variance / count)
    return max(-1.0, mean - margin), min(1.0, mean + margin)


def _gain(old: Rollout, new: Rollout, lost: float) -> float:
    """With `lost` for an unscored candidate, and its opposite for an unscored baseline."""
    return 0.0 if old.key == new.key else _or(new, lost) - _or(old, 1 - lost)


def _or(rollout: Rollout, default: float) -> float:
    return default if rollout.score is None else rollout.score


def _by_task(values: Iterable[tuple[str, float]]) -> list[float]:
    grouped = defaultdict(list)
    for task_id, value in values:
        grouped[task_id].append(value)
    return list(map(fmean, grouped.values()))
