"""What tool results and corrections establish about the agent's environment."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from openclaw_skill.errors import UnreadableReply
from openclaw_skill.graphs.skillopt.cases import Case
from openclaw_skill.graphs.skillopt.proposers.corrections import by_coverage, correction_of, corrections_recur
from openclaw_skill.graphs.skillopt.proposers.protocol import Briefing, Draft, Proposer
from openclaw_skill.graphs.skillopt.views import fill, fit, section, show_equipment, within
from openclaw_skill.models.structured import visible_text, was_cut_off
from openclaw_skill.skills.edits import Edit
from openclaw_skill.tasks import Task

_MOST_FACTS = 12
_MOST_TOKENS = 8000
_KNOWN = "This is known already. Your lines are added to it, so do not repeat it:"
_CALLS_SHOWN = 4  # of each case
_ITEM = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+(\S.*)", re.MULTILINE)
_NAME = re.compile(r"(?<=`)[\w-]+(?=`)|\w+_\w+")


class Facts(Proposer):
    name = "facts"
    reads = "batch"
    weight = 3

    def has_work(self, cases: Sequence[Case], train: Mapping[str, Task]) -> bool:
        return corrections_recur(cases) or any(call.output.strip() for case in cases for call in case.calls)

    async def propose(self, briefing: Briefing) -> Draft:
        room = min(briefing.max_tokens, _MOST_TOKENS)
        agent = show_equipment(briefing.cases, room // 5)
        records = [text for case in briefing.cases if (text := _record(case, room // 10))]
        evidence = "\n\n".join([agent, *within(by_coverage(records, str), room * 4 // 5)]).strip()
        shape = rf"(- [^\n]{{10,300}}\n){{1,{_MOST_FACTS}}}"
        return await facts_from(evidence, briefing, "Facts", shape, partial(fill, "facts", most=_MOST_FACTS))


async def facts_from(
    evidence: str, briefing: Briefing, heading: str, shape: str, prompt: Callable[..., str]
) -> Draft:
    """`shape` is a pattern for the reply, which holds where the optimizer has a grammar."""
    optimizer, body = briefing.optimizer, briefing.skill.body
    known = section(_KNOWN, body and f"<known>\n{body}\n</known>")
    text = prompt(evidence=evidence, known=known)
    reply = await optimizer.reply(text, sample=briefing.sample, regex=shape, temperature=0.3)
    said = visible_text(reply)
    items = _ITEM.findall(said.rpartition("\n")[0] if was_cut_off(reply) else said)
    if not _ITEM.search(said):
        raise UnreadableReply(f"model {optimizer.name} gave no list of facts")
    facts = [f"- {item.strip()}" for item in dict.fromkeys(items) if _is_grounded(item, evidence + known)]
    return Draft([Edit("append", "\n".join([f"## {heading}", "", *facts[:_MOST_FACTS]]))] if facts else [])


def _record(case: Case, max_tokens: int) -> str:
    """What the world said in a case. The agent's own words are left out, since they may be guesses."""
    calls = case.calls[-_CALLS_SHOWN:]
    each = max_tokens // (2 * max(1, len(calls)))
    lines = [
        f"{fit(str(call), each // 2)}\n{'It failed' if call.failed else 'Result'}: {fit(call.output, each)}"
        for call in calls
    ]
    if correction := correction_of(case):
        lines.append(f"Correction: {fit(correction, max_tokens // 3)}")
    elif lines:
        lines.append("The outcome was wrong." if case.failed else "The outcome was right.")
    return "\n".join([f"Request: {fit(case.request, max_tokens // 4)}", *lines]) if lines else ""


def _is_grounded(fact: str, evidence: str) -> bool:
    """A name that occurs nowhere in the evidence was made up."""
    return all(name.casefold() in evidence.casefold() for name in _NAME.findall(fact))
