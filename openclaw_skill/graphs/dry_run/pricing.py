"""A forecast in tokens, dollars and seconds."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

from openclaw_skill.graphs.dry_run.appetite import Appetite, Expense, call_seconds, thought_tokens
from openclaw_skill.graphs.forecast import Forecast, PlannedCalls
from openclaw_skill.graphs.method import Job
from openclaw_skill.models.usage import UsageRow


def in_rollouts(job: Job[Any], forecast: Forecast, appetites: Mapping[str, Appetite]) -> Iterator[Expense]:
    for part in forecast.rollouts:
        for one in (expense for agent in part.agents for expense in appetites[agent.name].expenses):
            whole = one.times(part.count * part.part / len(part.agents))
            yield _priced(job, whole) if whole.cost is None else whole
            if one.role == "target" and part.skill_tokens:
                skills = _priced(job, replace(whole, sent=whole.calls * part.skill_tokens, received=0))
                if skills.cost is None and whole.cost is not None:  # only the agent's own model has its price
                    skills = replace(skills, cost=whole.cost * skills.tokens / (whole.tokens or 1))
                yield skills


def outside_rollouts(job: Job[Any], forecast: Forecast) -> Iterator[Expense]:
    for part in forecast.calls:
        name = job.run.model(part.model, part.role).name
        yield _priced(job, Expense(name, part.role, 1, part.sent, _received(job, part)).times(part.count))


def seconds(job: Job[Any], forecast: Forecast, appetites: Mapping[str, Appetite]) -> float:
    """Each group waits for its slowest member, besides the time that all of it takes to pass through."""
    work = [
        (part.count, part.waits, part.part * fmean(appetites[agent.name].seconds for agent in part.agents))
        for part in forecast.rollouts
    ]
    work += [(part.count, part.waits, call_seconds(_received(job, part))) for part in forecast.calls]
    return sum(each * (count / job.run.concurrency + min(count, waits)) for count, waits, each in work)


def _received(job: Job[Any], part: PlannedCalls) -> float:
    return part.received + thought_tokens(job.run.model(part.model, part.role).endpoint.chat)


def _priced(job: Job[Any], expense: Expense) -> Expense:
    one = expense.times(1 / (expense.calls or 1))
    row = UsageRow(one.model, one.role, 1, round(one.sent), round(one.received))
    cost = job.run.tariff(one.model).priced(row).cost
    return replace(expense, cost=cost and cost * expense.calls)
