"""Scores and paired gains. Repeats of one task are averaged first, since they are not independent."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import Literal

from openclaw_skill.rollouts.rollout import Rollout

Verdict = Literal["improved", "unproven", "worse"]
_FIRST_T_QUANTILES = (12.706, 4.303, 3.182)  # where the series is still too far off


def task_scores(rollouts: Iterable[Rollout]) -> dict[str, float]:
    """The mean score of each task that was scored at all."""
    scores = defaultdict(list)
    for rollout in rollouts:
        if rollout.score is not None:
            scores[rollout.task_id].append(rollout.score)
    return {task_id: fmean(values) for task_id, values in scores.items()}


@dataclass(frozen=True)
class Comparison:
    baseline: float
    score: float
    interval: tuple[float, float]  # 95%, of the gain
    tasks: int

    @property
    def verdict(self) -> Verdict:
        low, high = self.interval
        return "improved" if low > 0 else "worse" if high < 0 else "unproven"


def compare(before: Mapping[str, float], after: Mapping[str, float]) -> Comparison | None:
    """Over the tasks that were scored on both sides; None if there is none."""
    paired = [task_id for task_id in before if task_id in after]
    if not paired:
        return None
    gains = [after[task_id] - before[task_id] for task_id in paired]
    means = (fmean(side[task_id] for task_id in paired) for side in (before, after))
    return Comparison(next(means), next(means), gain_interval(gains), len(paired))


def gain_interval(gains: list[float]) -> tuple[float, float]:
    """A t interval with two imaginary tasks added (half a win, half a loss, one tie).

    Without them, three wins out of three would have no variance and count as proof. For pass/fail
    scores this is Agresti and Min's adjustment for matched pairs.
    """
    if len(gains) < 2:
        return -1.0, 1.0
    largest = max(map(abs, gains)) or 1.0
    count = len(gains) + 2
    mean = sum(gains) / count
    variance = (sum(gain**2 for gain in gains) + largest**2) / count - mean**2
    margin = _t_quantile(len(gains) - 1) * math.sqrt(variance / count)
    return max(-1.0, mean - margin), min(1.0, mean + margin)


def _t_quantile(freedom: int) -> float:
    """Student's 97.5% point, by its series around the normal one."""
    if freedom <= len(_FIRST_T_QUANTILES):
        return _FIRST_T_QUANTILES[freedom - 1]
    z = NormalDist().inv_cdf(0.975)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))
