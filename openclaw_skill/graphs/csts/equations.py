"""The paper's equations, and the bound on them. A missing value is left out of a mean, never counted as 0."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean

from openclaw_skill.skills.tree import Node, Trial

Rank = tuple[float, float, float, float, int, str]
_DIGITS = 9  # so that sums which are equal on paper tie here too


def quality(judgements: Iterable[float | None]) -> float | None:
    """Q = (1/J) sum_j q^j."""
    return _mean(judgements)


def transfer(trials: Iterable[Trial]) -> float | None:
    """Tran = (1/(N-1)) sum_{k != n} r^k. In the paper every baseline is 0."""
    return _mean(trial.reward - trial.baseline for trial in trials if trial.reward is not None)


def best_possible_transfer(trials: Iterable[Trial]) -> float | None:
    """Tran if every trial that has not run yet gets a full reward."""
    return transfer(trial if trial.rollout else trial.model_copy(update={"reward": 1.0}) for trial in trials)


def score(quality: float, transfer: float) -> float:
    """Score = Q + Tran."""
    return round(quality + transfer, _DIGITS)


def rank(node: Node, quality: float, transfer: float) -> Rank:
    """s* has the highest rank. Ties go to transfer, comparisons won, source reward, shorter text, hash."""
    wins = 1 if node.wins is None else node.wins  # one that was not compared has lost nothing
    return score(quality, transfer), transfer, wins, node.reward or 0, -node.length, node.skill or ""


def trials_to_lose_lead(lead: float, trials: Sequence[Trial]) -> int:
    """How many trials the leader gets whatever they show: each can lower its bound by 1/len(trials)."""
    return max(1, math.ceil(round(lead * len(trials), _DIGITS - 3)))


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), _DIGITS + 3) if known else None
