"""From a method's forecast and its agents' profiles to ranges of rollouts, tokens, money and time."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from openclaw_skill.graphs.dry_run.estimate import Estimate, Span, between
from openclaw_skill.graphs.dry_run.profiles import (
    UNSURE,
    Expense,
    Appetite,
    call_seconds,
    guessed,
    measured,
    thought_tokens,
)
from openclaw_skill.graphs.forecast import Forecast, Outlook, PlannedRollouts
from openclaw_skill.graphs.method import Job
from openclaw_skill.models.usage import UsageRow, dollars

_WIDEST = 1.73  # a spread whose range spans a factor of three
_CALLS_SPREAD = 1.5  # of the tokens of calls outside rollouts, which no sample shows
_TIME_SPREAD = 2


async def dry_run(job: Job[Any], prepared: Job[Any], sample: int) -> Estimate:
    """`job` has the test split and the starting skills, and `prepared` is what the graph would get."""
    run, method = job.run, prepared.method
    workers = {agent.name: agent for agent in method.workers(job)}
    await run.check(workers.values(), list(job.tasks))
    final_test, run.budget.reserved = run.budget.reserved, 0
    found = {
        name: await measured(job, agent, sample) if sample else guessed(job, agent)
        for name, agent in workers.items()
    }
    profiles = {name: profile for name, profile in found.items() if profile}
    outlooks = [profiles[agent.name].outlook for agent in job.agents if agent.name in profiles] or [Outlook()]
    outlook = Outlook(
        fmean(one.failing for one in outlooks), fmean(one.transcript_tokens for one in outlooks)
    )
    forecast, rollouts = _within_limit(prepared, job, outlook)
    notes = [forecast.note] if forecast.note else []
    notes += [f"{final_test:,} rollouts are kept back for the final test."] if final_test else []
    if unseen := found.keys() - profiles.keys():
        notes.append(f"Only a sample shows what agent {min(unseen)} uses: add --sample 10 (sample=10).")
        return Estimate(method.name, rollouts, None, None, None, [], notes, run.budget.to_json())

    in_rollouts = [one for part in forecast.rollouts for one in _expenses(job, part, profiles)]
    outside = list(_outside(job, forecast))
    doubt = max((profile.spread for profile in profiles.values()), default=1)
    spread = _combined(forecast.spread, doubt, in_rollouts, outside)
    by_model, tokens, cost = _totals([*in_rollouts, *outside], spread)
    seconds = _around(_seconds(job, forecast, profiles), _TIME_SPREAD if sample and profiles else UNSURE)
    notes += _basis(sample if profiles else None, doubt)
    notes += [f"The price of {row['model']} is not known." for row in by_model if row["cost"] is None][:1]
    limits = (run.budget.max_tokens, run.budget.purse.limit, run.budget.max_seconds)
    spans = []
    for name, span, limit in zip(("tokens", "cost", "time"), (tokens, cost, seconds), limits, strict=True):
        if span and span[1] > limit:
            needed = between(span, dollars) if name == "cost" else between(span)
            notes.append(
                f"The limit on {name} {'will' if span[0] > limit else 'may'} stop it: it would take {needed}."
            )
        spans.append(
            span and (min(span[0], limit / spread if span[0] > limit else limit), min(span[1], limit))
        )
    return Estimate(method.name, rollouts, *spans, by_model, notes, run.budget.to_json())


def likely_rollouts(job: Job[Any], prepared: Job[Any]) -> str:
    return between(_within_limit(prepared, job, Outlook())[1])


def _within_limit(prepared: Job[Any], job: Job[Any], outlook: Outlook) -> tuple[Forecast, Span]:
    """The forecast, cut down to the budget, and the range of its rollouts."""
    whole = replace(prepared, tasks=replace(prepared.tasks, test=job.tasks.test))
    forecast = prepared.method.forecast(whole, outlook)
    low, high = forecast.count / forecast.spread, forecast.count * forecast.spread
    if high > (limit := job.budget.limit):
        low, high = min(low, limit / forecast.spread), limit
        forecast = replace(
            forecast.times(math.sqrt(low * high) / forecast.count), spread=math.sqrt(high / low)
        )
    return forecast, (round(low), round(high))


def _expenses(job: Job[Any], part: PlannedRollouts, profiles: Mapping[str, Appetite]) -> Iterator[Expense]:
    for agent in part.agents:
        times = part.count * part.part / len(part.agents)
        for one in profiles[agent.name].expenses:
            whole = Expense(one.model, one.role, *(times * n for n in (one.calls, one.sent, one.received)))
            yield _priced(job, whole) if one.cost is None else replace(whole, cost=times * one.cost)
            if one.role == "target" and part.skill_tokens:
                skills = _priced(job, replace(whole, sent=whole.calls * part.skill_tokens, received=0))
                if one.cost is not None and skills.cost is None:  # only the agent's own model knows its price
                    skills = replace(skills, cost=one.cost * skills.sent / (one.sent + one.received))
                yield skills


def _outside(job: Job[Any], forecast: Forecast) -> Iterator[Expense]:
    for part in forecast.calls:
        model = job.run.model(part.model, part.role)
        received = part.received + thought_tokens(model.endpoint.chat)
        yield _priced(
            job, Expense(model.name, part.role, part.count, part.count * part.sent, part.count * received)
        )


def _priced(job: Job[Any], expense: Expense) -> Expense:
    calls = expense.calls or 1
    one = UsageRow(
        expense.model, expense.role, 1, round(expense.sent / calls), round(expense.received / calls)
    )
    cost = job.run.tariff(expense.model).priced(one).cost
    return replace(expense, cost=cost and cost * calls)


def _combined(work: float, doubt: float, in_rollouts: Sequence[Expense], outside: Sequence[Expense]) -> float:
    """Independent errors add in quadrature. It spans over a factor of three only if one of them does."""
    first, second = (sum(one.cost or 0 for one in part) for part in (in_rollouts, outside))
    share = first / (first + second) if first + second else 1 if in_rollouts else 0
    errors = math.log(work), share * math.log(doubt), (1 - share) * math.log(_CALLS_SPREAD)
    widest = max(_WIDEST, work) if max(errors) <= math.log(_WIDEST) or doubt < UNSURE else math.inf
    return min(math.exp(math.hypot(*errors)), widest)


def _totals(
    expenses: Sequence[Expense], spread: float
) -> tuple[list[dict[str, Any]], Span | None, Span | None]:
    def spans(some: Sequence[Expense]) -> tuple[Span, Span | None]:
        low, high = _around(sum(one.sent + one.received for one in some), spread)
        is_priced = all(one.cost is not None for one in some)
        return (round(low), round(high)), _around(
            sum(one.cost or 0 for one in some), spread
        ) if is_priced else None

    groups = defaultdict(list)
    for one in expenses:
        groups[one.model, one.role].append(one)
    names = ("model", "role", "tokens", "cost")
    by_model = [dict(zip(names, (*key, *spans(some)), strict=True)) for key, some in sorted(groups.items())]
    return by_model, *spans(expenses)


def _seconds(job: Job[Any], forecast: Forecast, profiles: Mapping[str, Appetite]) -> float:
    """Each group waits for its slowest member, besides the time that all of it takes to pass through."""
    work = [
        (part.count, part.waits, part.part * fmean(profiles[agent.name].seconds for agent in part.agents))
        for part in forecast.rollouts
    ]
    for calls in forecast.calls:
        thought = thought_tokens(job.run.model(calls.model, calls.role).endpoint.chat)
        work.append((calls.count, calls.waits, call_seconds(calls.received + thought)))
    return sum(each * (count / job.run.concurrency + min(count, waits)) for count, waits, each in work)


def _around(middle: float, spread: float) -> Span:
    return float(f"{middle / spread:.4g}"), float(f"{middle * spread:.4g}")


def _basis(sample: int | None, doubt: float) -> list[str]:
    if sample is None:
        return ["The length and speed of replies are guessed."]
    if sample:
        return [f"Rollouts are measured on up to {sample} tasks for each agent. Other calls are guessed."]
    guess = "Turns, replies and reasoning are guessed" if doubt >= UNSURE else "Replies are taken to be short"
    return [f"{guess}, at a hosted model's usual speed. To measure them, add --sample 10 (sample=10)."]
