"""Which subtasks are sampled next: each epoch in a seeded order, less those that have nothing to teach."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from openclaw_skill.errors import InputError
from openclaw_skill.training.recipe import CSRLRecipe


@dataclass
class CurriculumState:
    """How far a job has come. A checkpoint holds it."""

    epoch: int = 0
    drawn: int = 0  # of the epoch's order
    rollouts: int = 0
    streaks: list[int] = field(default_factory=list)  # by subtask: solved (+) or failed (-) by all, in a row


class Curriculum:
    """`costs` are the rollouts in each subtask's group. Every process works out the same."""

    def __init__(self, recipe: CSRLRecipe, costs: Sequence[int], max_rollouts: int | None = None) -> None:
        self.recipe, self.costs, self.limit = (
            recipe,
            costs,
            math.inf if max_rollouts is None else max_rollouts,
        )
        self.place = CurriculumState(streaks=[0] * len(costs))
        if not self.has_batch():
            raise InputError(
                f"one batch needs more than {max_rollouts} rollouts: allow more, or lower batch_size"
            )

    @property
    def retired(self) -> int:
        return sum(map(self._is_retired, range(len(self.costs))))

    def has_batch(self) -> bool:
        """Turns to the next epoch if this one is used up."""
        place, size = self.place, self.recipe.batch_size
        if not self._next(size)[0]:
            place.epoch, place.drawn = place.epoch + 1, 0
        subtasks = self._next(size)[0]
        in_time = bool(self.recipe.max_steps) or place.epoch < self.recipe.epochs
        return bool(subtasks) and in_time and self._affords(subtasks)

    def draw(self, count: int) -> list[int]:
        """Fewer at an epoch's end, and none if the budget cannot pay for them."""
        subtasks, end = self._next(count)
        if not self._affords(subtasks):
            return []
        self.place.drawn = end
        self.place.rollouts += sum(self.costs[subtask] for subtask in subtasks)
        return subtasks

    def observe(self, subtask: int, rewards: Sequence[float]) -> None:
        streaks, outcomes = self.place.streaks, set(rewards)
        if outcomes == {1}:
            streaks[subtask] = max(streaks[subtask], 0) + 1
        elif outcomes == {0}:
            streaks[subtask] = min(streaks[subtask], 0) - 1
        elif outcomes:
            streaks[subtask] = 0

    def skip(self, batches: int) -> None:
        """For a checkpoint that holds no place, from when every batch was one draw."""
        for _ in range(batches):
            self.draw(self.recipe.batch_size)
            self.has_batch()

    def _next(self, count: int) -> tuple[list[int], int]:
        order, end = self.recipe.order(self.place.epoch, len(self.costs)), self.place.drawn
        subtasks: list[int] = []
        while end < len(order) and len(subtasks) < count:
            if not self._is_retired(order[end]):
                subtasks.append(order[end])
            end += 1
        return subtasks, end

    def _is_retired(self, subtask: int) -> bool:
        return 0 < self.recipe.retire_after <= abs(self.place.streaks[subtask])

    def _affords(self, subtasks: Sequence[int]) -> bool:
        return self.place.rollouts + sum(self.costs[subtask] for subtask in subtasks) <= self.limit
