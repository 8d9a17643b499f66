"""One sentence on the form of a reply, with a set opening, which a small model can manage."""

import math
import re
from collections.abc import Mapping, Sequence

from openclaw_skill.errors import UnreadableReply
from openclaw_skill.graphs.skillopt.cases import Case, quotes
from openclaw_skill.graphs.skillopt.proposers.protocol import Briefing, Draft, Proposer
from openclaw_skill.graphs.skillopt.views import fill, fit, section, show_cases
from openclaw_skill.models.structured import visible_text, was_cut_off
from openclaw_skill.skills.edits import Edit
from openclaw_skill.tasks import Task

_OPENINGS = ("Always", "Reply with only", "Do not")
_CASES, _CASE_TOKENS, _SKILL_TOKENS = 2, 160, 400


class OneRule(Proposer):
    name = "rule"
    weight = 2

    async def propose(self, briefing: Briefing) -> Draft:
        opening = _OPENINGS[(briefing.number + briefing.step - 1) % len(_OPENINGS)]
        cases, optimizer = list(filter(_has_wrong_form, briefing.cases))[:_CASES], briefing.optimizer
        shown = show_cases(cases, min(briefing.max_tokens, _CASE_TOKENS * len(cases)))
        told = section("It had been told this already:", fit(briefing.skill.body, _SKILL_TOKENS))
        text = fill("rule", cases=shown, told=told, opening=opening)
        shape = rf"{opening} [^\n.]{{5,200}}\."
        reply = await optimizer.reply(
            text, sample=briefing.sample, regex=shape, max_tokens=96, temperature=0.3
        )
        rule = re.search(rf"^\W*({opening}\b.+)", visible_text(reply), re.MULTILINE)
        if not rule or was_cut_off(reply):
            raise UnreadableReply(f"model {optimizer.name} gave no rule that starts with {opening!r}")
        return Draft([Edit("append", rule[1])])

    def has_work(self, cases: Sequence[Case], train: Mapping[str, Task]) -> bool:
        return any(map(_has_wrong_form, cases))

    def most(self, styles: Sequence[Proposer], wins: float, tries: int) -> float:
        """One for each opening, unless no other style would read the rest of the failures."""
        shared = any(style.reads == "failures" and style is not self for style in styles)
        return len(_OPENINGS) if shared else math.inf


def _has_wrong_form(case: Case) -> bool:
    """The reply holds the answer, or is of quite another length. With no answer, only feedback can tell."""
    if not case.answer:
        return bool(case.feedback) and not case.calls
    reply = visible_text(case.messages[-1]) if case.messages else ""
    shorter, longer = sorted(len(text.split()) for text in (reply, case.answer))
    return quotes(reply, case.answer) or (not case.calls and longer > 2 * shorter + 1)
