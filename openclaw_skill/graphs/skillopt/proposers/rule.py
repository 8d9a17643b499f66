"""One sentence with a set opening, which a small model can manage."""

import math
import re
from collections.abc import Sequence

from openclaw_skill.errors import UnreadableReply
from openclaw_skill.graphs.skillopt.proposers.protocol import Briefing, Draft, Proposer
from openclaw_skill.graphs.skillopt.views import fill, show_cases
from openclaw_skill.models.structured import visible_text, was_cut_off
from openclaw_skill.skills.edits import Edit

_OPENINGS = ("Always", "Reply with only", "Do not")
_CASE_TOKENS = 160


class OneRule(Proposer):
    name = "rule"
    weight = 2

    async def propose(self, briefing: Briefing) -> Draft:
        opening, optimizer = _OPENINGS[briefing.number % len(_OPENINGS)], briefing.optimizer
        tokens = min(briefing.max_tokens, _CASE_TOKENS * len(briefing.cases))
        text = fill("rule", cases=show_cases(briefing.cases, tokens), opening=opening)
        shape = rf"{opening} [^\n.]{{5,200}}\."
        reply = await optimizer.reply(
            text, sample=briefing.sample, regex=shape, max_tokens=96, temperature=0.3
        )
        rule = re.search(rf"^\W*({opening}\b.+)", visible_text(reply), re.MULTILINE)
        if not rule or was_cut_off(reply):
            raise UnreadableReply(f"model {optimizer.name} gave no rule that starts with {opening!r}")
        return Draft([Edit("append", rule[1])])

    def most(self, styles: Sequence[Proposer], wins: float, small_model: bool) -> float:
        """One for each opening, unless no other style would read the rest of the failures."""
        shared = any(style.reads == "failures" and style is not self for style in styles)
        return len(_OPENINGS) if shared else math.inf
