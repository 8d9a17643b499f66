"""From a method's forecast and its agents' appetites to ranges, within the job's limits."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from openclaw_skill.graphs.dry_run import pricing
from openclaw_skill.graphs.dry_run.appetite import UNSURE, Appetite, Expense, guessed, mean_outlook, measured
from openclaw_skill.graphs.dry_run.estimate import Estimate, Span, between
from openclaw_skill.graphs.forecast import Forecast, Outlook
from openclaw_skill.graphs.method import Job
from openclaw_skill.models.usage import dollars
from openclaw_skill.rollouts.budget import Budget

_WIDEST = 1.73  # a spread whose range spans a factor of three
_CALLS_SPREAD = 1.5  # of the tokens of calls outside rollouts, which no sample shows
_TIME_SPREAD = 2
_ADVICE = "add --sample 10 (in Python, sample=10)."


async def dry_run(job: Job[Any], prepared: Job[Any], sample: int) -> Estimate:
    """`job` has the starting skills, and `prepared` is what the graph would get."""
    run, workers = job.run, {agent.name: agent for agent in prepared.method.workers(job)}
    await run.check(workers.values(), list(job.tasks))
    final_test, run.budget.reserved = run.budget.reserved, 0
    appetites = {
        name: appetite
        for name, agent in workers.items()
        if (appetite := await measured(job, agent, sample) if sample else guessed(job, agent))
    }
    outlook = mean_outlook([appetites[agent.name].outlook for agent in job.agents if agent.name in appetites])
    forecast, rollouts = _fitted(job, prepared, outlook)
    notes = [forecast.note] if forecast.note else []
    notes += [f"{final_test:,} rollouts are kept back for the final test."] if final_test else []
    estimate = Estimate(job.method.name, rollouts, notes=notes, usage=run.budget.to_json())
    if unseen := workers.keys() - appetites.keys():
        return estimate.noting(f"Only a sample shows what agent {min(unseen)} uses: {_ADVICE}")
    return _limited(_completed(estimate, job, forecast, appetites, sample), run.budget)


def likely_rollouts(job: Job[Any], prepared: Job[Any]) -> str:
    return between(_fitted(job, prepared, Outlook())[1])


def _fitted(job: Job[Any], prepared: Job[Any], outlook: Outlook) -> tuple[Forecast, Span]:
    """The forecast, cut down to the budget of rollouts, and the range of those."""
    whole = replace(prepared, tasks=replace(prepared.tasks, test=job.tasks.test))
    forecast = prepared.method.forecast(whole, outlook)
    low, high = forecast.count / forecast.spread, forecast.count * forecast.spread
    if high > (limit := job.budget.limit):
        low, high = min(low, limit / forecast.spread), limit
        forecast = forecast.times(math.sqrt(low * high) / forecast.count)
        forecast = replace(forecast, spread=math.sqrt(high / low))
    return forecast, (round(low), round(high))


def _completed(
    estimate: Estimate, job: Job[Any], forecast: Forecast, appetites: Mapping[str, Appetite], sample: int
) -> Estimate:
    inside = list(pricing.in_rollouts(job, forecast, appetites))
    outside = list(pricing.outside_rollouts(job, forecast))
    doubt = max((appetite.spread for appetite in appetites.values()), default=1)
    is_measured = bool(sample and appetites)
    spread = _combined(forecast.spread, doubt, inside, outside)
    if is_measured or doubt < UNSURE:
        spread = min(spread, max(_WIDEST, forecast.spread))
    groups = defaultdict(list)
    for one in (*inside, *outside):
        groups[one.model, one.role].append(one)
    by_model = [
        {"model": model, "role": role, **_spans(some, spread)}
        for (model, role), some in sorted(groups.items())
    ]
    seconds = _around(pricing.seconds(job, forecast, appetites), _TIME_SPREAD if is_measured else UNSURE)
    estimate = replace(estimate, **_spans([*inside, *outside], spread), seconds=seconds, by_model=by_model)
    if is_measured:
        basis = f"Rollouts are measured on up to {sample} tasks for each agent. Other calls are guessed."
    elif appetites:
        guess = (
            "Replies are taken to be short" if doubt < UNSURE else "Turns, replies and reasoning are guessed"
        )
        basis = f"{guess}, at a hosted model's usual speed. To measure them, {_ADVICE}"
    else:
        basis = "The length and speed of replies are guessed."
    unpriced = dict.fromkeys(row["model"] for row in by_model if row["cost"] is None)
    return estimate.noting(basis, *(f"The price of {model} is not known." for model in unpriced))


def _combined(work: float, doubt: float, inside: Sequence[Expense], outside: Sequence[Expense]) -> float:
    """Independent errors add in quadrature, each by its share of the cost."""
    is_priced = all(one.cost is not None for one in (*inside, *outside))
    first, second = (
        sum((one.cost or 0) if is_priced else one.tokens for one in part) for part in (inside, outside)
    )
    share = first / (first + second) if second else 1
    return math.exp(
        math.hypot(math.log(work), share * math.log(doubt), (1 - share) * math.log(_CALLS_SPREAD))
    )


def _spans(expenses: Sequence[Expense], spread: float) -> dict[str, Any]:
    tokens = _around(sum(one.tokens for one in expenses), spread)
    costs = [one.cost for one in expenses if one.cost is not None]
    cost = _around(sum(costs), spread) if len(costs) == len(expenses) else None
    return {"tokens": tuple(map(round, tokens)), "cost": cost}


def _around(middle: float, spread: float) -> Span:
    return float(f"{middle / spread:.4g}"), float(f"{middle * spread:.4g}")


def _limited(estimate: Estimate, budget: Budget) -> Estimate:
    limits = {"tokens": budget.max_tokens, "cost": budget.purse.limit, "seconds": budget.max_seconds}
    for name, limit in limits.items():
        if (span := getattr(estimate, name)) and span[1] > limit:
            needed = between(span, dollars) if name == "cost" else between(span)
            verb = "will" if span[0] > limit else "may"
            within: dict[str, Any] = {name: (min(span[0], limit / _WIDEST), limit)}
            estimate = replace(estimate, **within).noting(
                f"The limit on {name} {verb} stop it short of {needed}."
            )
    return estimate
