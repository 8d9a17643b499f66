"""What SkillOpt will likely do. The shares are fitted to simulated runs: see benchmarks/dry_run.py."""

import math

from openclaw_skill.graphs.forecast import LEARNING, Forecast, Outlook, PlannedCalls, PlannedRollouts
from openclaw_skill.graphs.skillopt.context import (
    SkillOptJob,
    SkillOptSetup,
    last_step,
    steps_per_epoch,
    view_tokens,
)
from openclaw_skill.graphs.skillopt.spending import AIMED_SCREEN, SOLVED_SCREEN, gate_cost

_RULES, _EXAMPLES = 300, 300  # tokens that learning adds to a skill
_INSTRUCTIONS, _REPLY, _CASE = 300, 250, 30  # tokens of an optimizer's call, and around each transcript in it
_USEFUL_STEPS = 1.5  # before `patience` starts to run out
_CHANGED = 0.6  # of the steps, those whose skill is new, so that no stored rollout serves
# Of the failures at the start, on average over the run. A graded task seldom gets full marks.
_STILL_FAILING, _STILL_GRADED = 0.42, 1.5
_ROUNDS = 2
_EARLY_GATE = 0.7  # of the selection tasks that a gate runs


def skill_tokens(method: SkillOptSetup) -> float:
    """The styles that need no model copy whole examples and answers."""
    copied = 0 if all(style.needs_model for style in method.styles) else _EXAMPLES
    return min(_RULES + copied, method.settings.max_skill_tokens or math.inf)


def training(job: SkillOptJob, outlook: Outlook) -> Forecast:
    """Without the final test."""
    settings, per_epoch, gate = job.method.settings, steps_per_epoch(job), gate_cost(job)
    steps = min(last_step(job), (settings.patience or math.inf) + _USEFUL_STEPS)
    steps = 1 + (steps - 1) * (1 - (1 - outlook.failing) ** (gate / 2) if gate else 1)  # or all are solved
    batch = len(job.tasks.train) / per_epoch
    failures = batch * outlook.failing * (_STILL_FAILING + (_STILL_GRADED - _STILL_FAILING) * outlook.graded)
    fresh = min(steps, per_epoch)
    forward = fresh * batch + (steps - fresh) * _CHANGED * (failures if settings.reuse_rollouts else batch)
    rounds = min(settings.rounds, _ROUNDS) if settings.screen else 1
    screens = steps * rounds * (failures + min(batch, AIMED_SCREEN + SOLVED_SCREEN)) if settings.screen else 0
    epochs = max(0, steps / per_epoch - 1) if settings.slow_update or settings.meta_skill else 0
    compared = epochs * _CHANGED * min(len(job.tasks.train), settings.slow_samples)
    gates = (
        (steps + epochs + (2 if settings.prune else 0)) * gate * (_EARLY_GATE if settings.early_gate else 1)
    )
    rollouts = PlannedRollouts(
        job.agents,
        gate + forward + screens + compared + gates,
        steps * (2 * rounds + 2),
        skill_tokens(job.method) / 2,
    )

    case = outlook.transcript_tokens + _CASE
    room = min(view_tokens(job, ""), case * settings.minibatch_size)
    read = rounds * min(failures, batch / 2) + (
        batch - failures if not settings.screen else min(batch - failures, 16)
    )
    reflections = read * case / room + rounds + 1 if settings.screen else math.ceil(read * case / room) + 1
    others = steps * (1 if settings.screen else 3) + 2 * epochs
    asks, sent = any(style.needs_model for style in job.method.styles), _INSTRUCTIONS + _RULES / 2
    calls = [
        PlannedCalls(job.method.optimizer, "optimizer", count, sent + more, _REPLY, waits)
        for count, more, waits in (
            (steps * reflections, read * case / reflections, steps * rounds),
            (others, _REPLY, others),
        )
    ]
    note = "It ends sooner if one edit solves every selection task." if settings.patience else ""
    return Forecast([rollouts], calls if asks else (), LEARNING, note)
