"""What a run can afford, and when it stops."""

import math

from openclaw_skill.graphs.skillopt.lab import Lab
from openclaw_skill.graphs.skillopt.settings import OptimizeSettings
from openclaw_skill.graphs.skillopt.state import State
from openclaw_skill.graphs.skillopt.styles import GENERAL_SCREEN, MINIBATCH_STYLES

SMALLEST_STEP = 8  # train rollouts, screens included
OUT_OF_ROLLOUTS = "the budget of rollouts is spent"


def smallest_budget(val: int) -> int:
    """The rollouts that it takes to score a skill, propose one update and validate it."""
    return 2 * val + SMALLEST_STEP


def screen_cost(settings: OptimizeSettings) -> int:
    """The most rollouts that the screens of one round take."""
    if not settings.screen:
        return 0
    general = len(set(settings.styles) - MINIBATCH_STYLES)
    proposals = settings.proposals or math.ceil(settings.batch_size / settings.minibatch_size) * len(
        settings.styles
    )
    return proposals * settings.minibatch_size + general * GENERAL_SCREEN


def most_rollouts(settings: OptimizeSettings, train: int, val: int) -> int:
    """An upper bound for a run that never stops early, leaving out pruning and the final test."""
    steps, val = settings.epochs * settings.steps_per_epoch(train), val * settings.gate
    candidates = 2 if settings.screen else 1
    slow = 2 * min(train, settings.slow_samples) * (settings.slow_update or settings.meta_skill)
    slow += val * settings.slow_update
    rounds = settings.rounds if settings.screen else 1
    fast = rounds * (settings.epochs * train + steps * screen_cost(settings)) + steps * candidates * val
    return val + fast + (settings.epochs - 1) * slow


def stop_reason(lab: Lab, state: State) -> str:
    """Why no further step should start, or nothing."""
    patience = lab.settings.patience
    if patience and state["update"].get("score") == 1:
        return "every selection task is solved"
    if patience and state["step"] - state["progress_at"] >= patience:
        return "no update was accepted in the steps that `patience` allows"
    return OUT_OF_ROLLOUTS if lab.spare_rollouts < SMALLEST_STEP else ""
