"""What the agent worked out for itself: the call that mended an error, and code that it keeps writing."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import combinations

from pydantic import BaseModel

from openclaw_skill.errors import UnreadableReply
from openclaw_skill.graphs.skillopt.cases import Call, Case
from openclaw_skill.graphs.skillopt.proposers.answers import brief
from openclaw_skill.graphs.skillopt.proposers.corrections import by_coverage
from openclaw_skill.graphs.skillopt.proposers.protocol import Briefing, Draft, Proposer
from openclaw_skill.graphs.skillopt.views import fill, fit, within
from openclaw_skill.skills.edits import Edit
from openclaw_skill.tasks import Task

_REPAIRS_TOKENS = 400
_LONGEST_REPAIR = 500  # characters
_SHORTEST_PROGRAM = 200  # a shorter command is better shown as an example
_PROGRAMS_COMPARED, _PROGRAMS_SHOWN = 40, 3


class Repairs(Proposer):
    name = "repairs"
    reads = "batch"
    weight = 2
    needs_model = False
    refits = True

    def has_work(self, cases: Sequence[Case], train: Mapping[str, Task]) -> bool:
        return any(_repairs(cases))

    async def propose(self, briefing: Briefing) -> Draft:
        scrub, body = briefing.scrub, briefing.skill.body
        mended = {brief(bad.output, scrub): scrub(str(good)) for bad, good in _repairs(briefing.cases)}
        entries = [
            fill("repair", error=error, call=call) for error, call in mended.items() if error not in body
        ]
        if not (chosen := within(by_coverage(entries, str), _REPAIRS_TOKENS)):
            return Draft([])
        return Draft([Edit("append", fill("repairs", entries="\n\n".join(chosen)))])


class _ScriptReply(BaseModel):
    name: str
    purpose: str
    arguments: str
    code: str


class Script(Proposer):
    name = "script"
    reads = "batch"

    def has_work(self, cases: Sequence[Case], train: Mapping[str, Task]) -> bool:
        return bool(_recurring(cases))

    async def propose(self, briefing: Briefing) -> Draft:
        if not (uses := _recurring(briefing.cases)):
            return Draft([])
        each = briefing.max_tokens // (2 * len(uses))
        shown = (f"Request: {fit(case.request, each)}\n{fit(str(call), each)}" for case, call in uses)
        script = await briefing.optimizer.structured(
            fill("script", uses="\n\n".join(shown)), _ScriptReply, sample=briefing.sample, described=True
        )
        words = re.findall("[a-z0-9]+", script.name.lower().removesuffix(".py"))
        path = f"scripts/{'_'.join(words) or 'run'}.py"
        try:
            compile(script.code, path, "exec")
        except (SyntaxError, ValueError) as error:
            raise UnreadableReply(
                f"the script of model {briefing.optimizer.name} is not Python: {error}"
            ) from None
        if path in briefing.skill.files:
            return Draft([])
        usage = fill(
            "script_usage", purpose=script.purpose.rstrip("."), path=path, arguments=script.arguments
        )
        return Draft([Edit("append", script.code, path=path), Edit("append", usage)], script.purpose)


def _repairs(cases: Sequence[Case]) -> Iterator[tuple[Call, Call]]:
    """Each failed call, with the next one of that tool that worked, if it is a new try at the same."""
    for case in cases:
        for number, bad in enumerate(case.calls):
            later = (call for call in case.calls[number + 1 :] if call.tool == bad.tool and not call.failed)
            good = next(later, None) if bad.failed else None
            if good and good.result and len(str(good)) <= _LONGEST_REPAIR and 0.5 <= _likeness(bad, good) < 1:
                yield bad, good


def _recurring(cases: Sequence[Case]) -> list[tuple[Case, Call]]:
    """Long commands that worked, and that are alike in the work on different solved tasks."""
    uses = [
        (case, call)
        for case in cases
        for call in case.calls
        if len(call.command) >= _SHORTEST_PROGRAM and not (call.failed or case.failed)
    ][:_PROGRAMS_COMPARED]
    groups = {number: [use] for number, use in enumerate(uses)}
    for (number, (case, call)), (_, other) in combinations(enumerate(uses), 2):
        if other[0] is not case and _likeness(call, other[1]) >= 0.6:
            groups[number].append(other)
    largest = max(groups.values(), key=len, default=[])
    return largest[:_PROGRAMS_SHOWN] if len(largest) > 1 else []


def _likeness(one: Call, other: Call) -> float:
    pieces = (
        re.findall(r"\w+|\S", " ".join(map(str, call.arguments.values())))[:400] for call in (one, other)
    )
    return SequenceMatcher(None, next(pieces), next(pieces), autojunk=False).ratio()
