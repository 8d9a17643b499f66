"""The equations of CSRL (section 3.2 of the OpenClaw-Skill paper), as pure functions."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean, stdev
from typing import TypeVar

import torch
from torch import Tensor

from openclaw_skill.training.rows import PolicyRollout, TokenRow

K = TypeVar("K")
DELTA = 1e-4
LARGEST_LOG_RATIO = 20.0  # a ratio is a product over an action's tokens, so it can overflow


def advantages(rewards: Sequence[float]) -> list[float]:
    """A = (r - mean) / (std + delta)."""
    if len(set(rewards)) < 2:
        return [0.0] * len(rewards)
    mean, spread = fmean(rewards), stdev(rewards) + DELTA
    return [(reward - mean) / spread for reward in rewards]


def rewards_by(
    trajectories: Sequence[PolicyRollout], key: Callable[[PolicyRollout], K]
) -> dict[K, list[float]]:
    """Of those that were scored."""
    rewards: dict[K, list[float]] = defaultdict(list)
    for trajectory in trajectories:
        if trajectory.reward is not None:
            rewards[key(trajectory)].append(trajectory.reward)
    return rewards


def weighted_rows(trajectories: Sequence[PolicyRollout], *, per_skill: bool = False) -> list[TokenRow]:
    """Each row with its A, and its weight in the mean over subtasks, rollouts and actions.

    Unscored rollouts are not part of their group. Rows with A = 0 have no gradient, so they are left out.
    """
    groups: dict[int, list[PolicyRollout]] = defaultdict(list)
    for trajectory in trajectories:
        if trajectory.reward is not None:
            groups[trajectory.subtask].append(trajectory)
    rows = []
    for group in groups.values():
        rivals: dict[str, list[PolicyRollout]] = defaultdict(list)
        for trajectory in group:
            rivals[trajectory.skill if per_skill else ""].append(trajectory)
        for members in rivals.values():
            for member, advantage in zip(
                members, advantages([m.reward or 0.0 for m in members]), strict=True
            ):
                actions = sum(len(row.actions) for row in member.rows)
                if advantage and actions:
                    weight = 1 / (len(groups) * len(group) * actions)
                    rows += [replace(row, advantage=advantage, weight=weight) for row in member.rows]
    return rows


def action_ratios(new: Tensor, old: Tensor, action: Tensor) -> Tensor:
    """rho = pi_new(a) / pi_old(a) for each action, from tokens' log-probabilities and their actions."""
    differences = new.float() - old.float()
    sums = differences.new_zeros(int(action[-1]) + 1).index_add(0, action, differences)
    return sums.clamp(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO).exp()


def clipped_surrogate(ratio: Tensor, advantage: Tensor, epsilon: float) -> Tensor:
    """u = min(rho A, clip(rho, 1 - epsilon, 1 + epsilon) A)."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - epsilon, 1 + epsilon) * advantage)


def sampler_correction(mismatch: Tensor, cap: float | None) -> Tensor:
    """Truncated importance weights, from the ratios of pi_old to the sampler that stood in for it."""
    return torch.ones_like(mismatch) if cap is None else mismatch.clamp(max=cap)


def csrl_loss(surrogate: Tensor, weight: Tensor, correction: Tensor) -> Tensor:
    """These actions' part of L = -mean over subtasks, rollouts and actions of u."""
    return -(weight * correction * surrogate).sum()
