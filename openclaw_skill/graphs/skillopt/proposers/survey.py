"""An agent that guesses names never finds the real ones. So it is sent to look, and what it finds is kept."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from pydantic import BaseModel

from openclaw_skill.graphs.skillopt.cases import Call, Case
from openclaw_skill.graphs.skillopt.proposers.facts import facts_from
from openclaw_skill.graphs.skillopt.proposers.protocol import Briefing, Draft, Proposer
from openclaw_skill.graphs.skillopt.views import fill, fit
from openclaw_skill.tasks import Task

_NAME = re.compile(r"[^\W\d][\w./-]*")
_MOST_ITEMS = 10
_MOST_TOKENS = 8000
_LONGEST_LINE = 600
_REQUESTS_SHOWN, _REQUEST_TOKENS = 5, 100


class _Items(BaseModel):
    names: list[str]


class Surveyor(Proposer):
    name = "survey"
    reads = "batch"
    weight = 3
    errands = 1 + _MOST_ITEMS

    def has_work(self, cases: Sequence[Case], train: Mapping[str, Task]) -> bool:
        """In half of the failures, the agent never got past a tool's errors."""
        return 2 * len(_stuck(cases)) >= max(2, sum(case.failed for case in cases))

    def most(self, styles: Sequence[Proposer], wins: float, tries: int) -> float:
        """A second look would find the same."""
        return 0 if tries else 1

    async def propose(self, briefing: Briefing) -> Draft:
        stuck, room = _stuck(briefing.cases), min(briefing.max_tokens, _MOST_TOKENS)
        task = briefing.train[stuck[0].task_id]
        if not (listing := _findings(await briefing.send(task, [fill("survey_list")]))):
            return Draft([])
        names = list(dict.fromkeys(name for call in listing for name in _NAME.findall(call.output)))
        if len(names) > _MOST_ITEMS:
            names = (await _chosen(_show(listing, room // 2), stuck, briefing))[:_MOST_ITEMS]
        if not names:
            return Draft([])
        errands = await briefing.send(task, [fill("survey_item", name=name) for name in names])
        details = _findings(errands)
        # A small model leaves things out of a list, unless it must write a line for each.
        found = [name for name in names if any(name.casefold() in str(call).casefold() for call in details)]
        shape = "".join(rf"- {re.escape(name)}: [^\n]{{1,{_LONGEST_LINE}}}\n" for name in found or names)
        prompt = partial(fill, "survey_parts", names=", ".join(found or names))
        return await facts_from(_show([*listing, *details], room), briefing, "What is here", shape, prompt)


async def _chosen(found: str, cases: Sequence[Case], briefing: Briefing) -> list[str]:
    requests = "\n".join(fit(case.request, _REQUEST_TOKENS) for case in cases[:_REQUESTS_SHOWN])
    question = fill("survey_choose", found=found, requests=requests, most=_MOST_ITEMS)
    items = await briefing.optimizer.structured(question, _Items, sample=briefing.sample, described=True)
    return [name for name in dict.fromkeys(items.names) if name and name.casefold() in found.casefold()]


def _stuck(cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if case.task_id and case.is_stuck]


def _findings(cases: Sequence[Case]) -> list[Call]:
    calls = {str(call): call for case in cases for call in case.calls if not call.failed}
    return [call for call in calls.values() if any(map(str.isalnum, call.output))]


def _show(calls: Sequence[Call], max_tokens: int) -> str:
    return "\n\n".join(fit(f"{call}\nResult: {call.output}", max_tokens // len(calls)) for call in calls)
