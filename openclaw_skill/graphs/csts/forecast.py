"""What a search will likely do. The shares are fitted to simulated runs: see benchmarks/dry_run.py."""

import math
from collections.abc import Sequence

from openclaw_skill.graphs.csts.collective import Search
from openclaw_skill.graphs.csts.decomposition import most_steps, step_names
from openclaw_skill.graphs.forecast import LEARNING, Forecast, Outlook, PlannedCalls, PlannedRollouts
from openclaw_skill.tasks import Task

_INSTRUCTIONS, _SKILL, _MARKS = 300, 200, 40  # tokens
_PLANNED_STEPS = 3  # that a model splits a task into
_DISTINCT = 1.2  # solutions among the samples of one model
_TRIED = 0.6  # of the transfer rollouts, those that the bound leaves


def searching(job: Search, tasks: Sequence[Task], outlook: Outlook) -> Forecast:
    """A tree for each of these tasks, all at once."""
    method, settings, models = job.method, job.method.settings, len(job.agents)
    steps = sum(len(step_names(task)) or min(_PLANNED_STEPS, most_steps(task, settings)) for task in tasks)
    layers, depth = steps * settings.beam, steps / len(tasks)
    first = models if models > 1 else settings.self_samples
    attempts = first * sum(outlook.failing ** (first * retry) for retry in range(settings.retries + 1))
    solved = attempts * (1 - outlook.failing)
    if tasks[0].answers and outlook.turns == 1:  # right answers are all the same, and so is their skill
        solved = min(1, solved)
    elif models == 1:
        solved = min(_DISTINCT, solved)
    written = {"all": solved + models * outlook.failing, "solved": solved, "none": 0}[settings.synthesize]
    candidates = written + (min(solved, 1) if settings.examples else 0) if settings.assess else 0
    targets = max(1, settings.siblings)
    trials = candidates * max(1, models - 1) * targets * (_TRIED if settings.bound else 1)
    # Siblings that are searched too have had their baselines as attempts.
    baselines = models * targets if settings.assess and settings.lift and method.siblings else 0
    rollouts = [
        PlannedRollouts(job.agents, layers * (attempts + baselines), 2 * depth, part=1 / math.sqrt(depth)),
        PlannedRollouts(job.agents, layers * trials, 2 * depth, _SKILL, 1 / math.sqrt(depth)),
    ]
    shown = _INSTRUCTIONS + outlook.transcript_tokens
    judged = layers * (
        candidates + (0 if settings.pairs == "off" else 2 * max(0, written - 1.5) / len(method.judges or [0]))
    )
    planned = sum(not step_names(task) and most_steps(task, settings) > 1 for task in tasks)
    unchecked = sum(part.count for part in rollouts) * planned * (_PLANNED_STEPS - 1) / steps
    scorer, turns = (
        ("target", outlook.turns) if settings.finisher and tasks[0].needs_sandbox else ("judge", 1)
    )
    calls = [
        PlannedCalls(method.synthesizer, "decomposer", planned, shown, _SKILL),
        PlannedCalls(method.synthesizer, scorer, unchecked * turns, shown, _MARKS),
        PlannedCalls(method.synthesizer, "synthesizer", layers * written, shown, 1.5 * _SKILL, depth),
        *(
            PlannedCalls(judge, "judge", judged, _INSTRUCTIONS + _SKILL, _MARKS, depth)
            for judge in method.judges
        ),
    ]
    return Forecast(rollouts, [part for part in calls if part.count], LEARNING)
