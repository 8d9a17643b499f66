"""Scores and paired gains. Repeats of one task are averaged first, since they are not independent."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from openclaw_skill.rollouts.rollout import Rollout

Verdict = Literal["improved", "unproven", "worse"]
Pair = tuple[Rollout, Rollout]  # one task and agent, before and after a change
Bound = Callable[[Sequence[float], float], float]  # the least mean of these gains, at this risk
_FALSE_PROOFS = 0.05  # the most that all tries on one test split may risk together
_BATCH = 10  # fewer tasks could not settle a bet
_STAKES = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)  # an equal part of the money bets each share of itself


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


def compare(pairs: Sequence[Pair], tries: int = 1, among: int = 1) -> Comparison | None:
    """None if no pair was scored on both sides. `tries` counts the verdicts on these tasks, with this one.

    The intervals of `among` such comparisons hold all at once.
    """
    risk = _risk(tries) / among
    return _comparison(pairs, _t_bound, risk, risk)


def looks(tasks: int) -> list[int]:
    """After how many tasks `compare_so_far` is worth asking. The last is all of them."""
    counts, count = [], _BATCH
    while count + _BATCH <= tasks:
        counts.append(count)
        count += max(_BATCH, count // 4)
    return [*counts, tasks]


def compare_so_far(pairs: Sequence[Pair], tasks: int, tries: int = 1) -> Comparison | None:
    """For the first of `tasks` pairs in a random order. It stays valid if its verdict ends the test.

    Half the risk goes to all early looks together, and half to the last. Earlier tries move only the lower
    end, or else trying again would talk a gate out of `worse`.
    """
    parts = min(2, len(looks(tasks)))
    bound = _betting_bound if len(pairs) < tasks else _t_bound
    return _comparison(pairs, bound, _risk(tries) / parts, _risk(1) / parts)


def confidence(tries: int) -> float:
    """95% at the first try, 98.3% at the second. The upper tails of all tries add up to `_FALSE_PROOFS`."""
    return 1 - 2 * _risk(tries)


def gain_interval(gains: Sequence[float], tries: int = 1) -> tuple[float, float]:
    return _t_bound(gains, _risk(tries)), -_t_bound([-gain for gain in gains], _risk(tries))


def _risk(tries: int) -> float:
    """That one end of an interval is wrong."""
    return _FALSE_PROOFS / (tries * (tries + 1))


def _comparison(pairs: Sequence[Pair], bound: Bound, low_risk: float, high_risk: float) -> Comparison | None:
    scored = [(old, new) for old, new in pairs if old.score is not None and new.score is not None]
    if not scored:
        return None
    before = _by_task((old.task_id, _or(old, 0)) for old, _ in scored)
    after = _by_task((new.task_id, _or(new, 0)) for _, new in scored)
    worst, best = (_by_task((pair[0].task_id, _gain(*pair, lost)) for pair in pairs) for lost in (0, 1))
    interval = bound(worst, low_risk), -bound([-gain for gain in best], high_risk)
    return Comparison(fmean(before), fmean(after), interval, len(before))


def _t_bound(gains: Sequence[float], risk: float) -> float:
    """The lower end of a t interval with two imaginary tasks added (half a win, half a loss, one tie).

    Without them, three wins out of three would have no variance and count as proof. For pass/fail
    scores this is Agresti and Min's adjustment for matched pairs.
    """
    from scipy.special import stdtrit  # slow to import, and an evaluation never needs it

    if len(gains) < 2:
        return -1.0
    largest = max(map(abs, gains)) or 1.0
    count = len(gains) + 2
    mean = sum(gains) / count
    variance = (sum(gain**2 for gain in gains) + largest**2) / count - mean**2
    return max(-1.0, mean - float(stdtrit(len(gains) - 1, 1 - risk)) * math.sqrt(variance / count))


def _betting_bound(gains: Sequence[float], risk: float) -> float:
    """The highest mean that a gambler has ruled out, by betting on each task that its gain is higher.

    Against the true mean each bet is fair, so the chance that the gambler's money ever grows to
    1 / `risk` times the start is at most `risk` (Ville's inequality), however often one looks.
    """
    import numpy as np
    from scipy.special import logsumexp

    values, counts = np.unique(gains, return_counts=True)

    def is_possible(mean: float) -> bool:
        growth = np.log1p(np.outer(_STAKES, (values - mean) / (1 + mean))) @ counts
        return bool(logsumexp(growth) - math.log(len(_STAKES)) < -math.log(risk))

    return bisect_left(range(-999, 1000), True, key=lambda step: is_possible(step / 1000)) / 1000 - 1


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
