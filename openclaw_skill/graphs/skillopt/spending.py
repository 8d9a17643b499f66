"""All of SkillOpt's budget arithmetic: what a job needs, and what it can still afford."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate

from openclaw_skill.graphs.skillopt.context import SkillOptJob
from openclaw_skill.rollouts import Request

SMALLEST_STEP = 8  # train rollouts, screens included
AIMED_SCREEN = 6  # of the failures that a proposal was written from
SOLVED_SCREEN = 6  # solved tasks that a round's patches must not break
_FULL_BATCH, _BATCH_SHARE = 40, 0.35  # a larger batch leaves most of the rollouts to the rounds
_FEWEST_FAILURES = 6  # for another round; fewer can wait for the next step
_GENERAL_SCREEN = 6  # failures in the screen of a proposal that claims to fix any
_USUAL_GENERAL = 4  # such proposals in a round: no batch has work for all


def smallest_budget(val: int) -> int:
    """The rollouts that it takes to score a skill, propose one update and validate it."""
    return 2 * val + SMALLEST_STEP


def gate_cost(job: SkillOptJob) -> int:
    return len(job.tasks.val) if job.method.settings.gate else 0


def spare(job: SkillOptJob) -> float:
    """The rollouts that are left after validating one candidate."""
    return job.budget.rollouts_left - gate_cost(job)


def pairs_left(job: SkillOptJob) -> float:
    """How many tasks can still be run twice."""
    return spare(job) / 2


def affords_round(job: SkillOptJob, failures: Sequence[Request]) -> bool:
    """Whether these are enough to reflect on, and there are rollouts to run them and then screen a patch."""
    return len(failures) >= _FEWEST_FAILURES and job.cost(failures) + AIMED_SCREEN + SOLVED_SCREEN <= spare(
        job
    )


def affords(job: SkillOptJob, requests: Iterable[Request], pairs: int = 0) -> bool:
    return job.cost(requests) + 2 * pairs <= job.budget.rollouts_left


def within(job: SkillOptJob, requests: Sequence[Request], room: float) -> list[Request]:
    """The first of them, as many as there is room for."""
    costs = accumulate(job.cost([request]) for request in requests)
    return [request for request, cost in zip(requests, costs, strict=True) if cost <= max(0, room)]


def batch_room(job: SkillOptJob, baseline: Iterable[Request]) -> float:
    """What a step's batch may cost. Its screens get what they need, up to half."""
    room = spare(job) - job.cost(baseline)
    if not job.method.settings.screen:
        return room
    return min(max(room - _screen_cost(job), room / 2), max(_FULL_BATCH, room * _BATCH_SHARE))


def _screen_cost(job: SkillOptJob) -> int:
    """What the screens of one round usually take at most."""
    settings, styles = job.method.settings, job.method.styles
    proposals = settings.proposals or math.ceil(settings.batch_size / settings.minibatch_size) * len(styles)
    general = min(_USUAL_GENERAL, sum(1 for style in styles if style.reads != "failures"))
    aimed = min(proposals * min(settings.minibatch_size, AIMED_SCREEN), settings.batch_size)
    return aimed + general * _GENERAL_SCREEN if settings.screen else 0


class ScreenAllowance:
    """Handed out in order of issue, so that it never depends on who finishes first."""

    def __init__(self, job: SkillOptJob, general: int) -> None:
        # These proposals start last, so their part is set aside.
        self._reserved = int(min(min(general, _USUAL_GENERAL) * _GENERAL_SCREEN, spare(job) / 2))
        self._left = spare(job) - self._reserved

    def take(self, rollouts: int) -> bool:
        if enough := rollouts <= max(0, self._left):
            self._left -= rollouts
        return enough

    def release(self, general: int) -> float:
        """Gives the size of each of so many general screens."""
        self._left += self._reserved
        return min(_GENERAL_SCREEN, self._left / max(1, general))
