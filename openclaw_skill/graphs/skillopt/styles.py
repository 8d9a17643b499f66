"""Ways to turn scored transcripts into edits, and how a step's effort is shared among them.

`failures` and `successes` are the paper's analysts. `rule` asks for one sentence with a set opening,
which a small model can manage. `form` and `examples` need no model.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from openclaw_skill.errors import UnreadableReply
from openclaw_skill.graphs.skillopt.cases import Evidence
from openclaw_skill.graphs.skillopt.lab import Lab, fill
from openclaw_skill.graphs.skillopt.replies import Reflection, as_edits, brief_reflection
from openclaw_skill.graphs.skillopt.settings import Style
from openclaw_skill.graphs.skillopt.views import show_cases, show_skill
from openclaw_skill.models.structured import visible_text, was_cut_off
from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import Edit

# These claim to fix the failures that they were shown. The others claim to fix any.
MINIBATCH_STYLES = {"failures", "rule"}
GENERAL_SCREEN = 6  # failures in the screen of such a general claim
_FIRST_SHARES = {"failures": 7, "rule": 2, "successes": 1, "form": 1, "examples": 1}
_OPENINGS = ("Always", "Reply with only", "Do not")
_SMALL_MODEL_TRIES = 2
_MOST_EDITS = 4
_RULE_CASE_TOKENS = 160


@dataclass(frozen=True)
class Draft:
    edits: Sequence[Edit]
    analysis: str = ""


def share_out(
    slots: int,
    styles: Sequence[Style],
    wins: Mapping[str, float],
    tries: Mapping[str, int],
    small_model: bool,
) -> list[Style]:
    """Give each slot to the style with the highest win rate for the slots that it already has.

    A small model's free-form reflections are slow and seldom usable, so it gets few until one wins.
    """
    most = {"failures": _SMALL_MODEL_TRIES if small_model and not wins.get("failures") else slots}
    most["rule"] = len(_OPENINGS) if "failures" in styles else slots
    given: list[Style] = []

    def claim(style: Style) -> tuple[bool, float]:
        rate = (wins.get(style, 0) + 1) / (tries.get(style, 0) + 2)
        untried = not tries.get(style) and style not in given
        return untried, _FIRST_SHARES[style] * rate**2 / (given.count(style) + 1)

    for _ in range(slots):
        if open_styles := [style for style in styles if given.count(style) < most.get(style, 1)]:
            given.append(max(open_styles, key=claim))
    return given


def credited(wins: Mapping[str, float], styles: Sequence[str]) -> dict[str, float]:
    return {style: wins.get(style, 0) + styles.count(style) / 2 for style in sorted({*wins, *styles})}


async def analyse(
    lab: Lab, style: str, skill: Skill, cases: Sequence[Evidence], notes: str, sample: int
) -> Draft:
    """The paper's reflection on a minibatch of failures, or of successes."""
    most = min(lab.settings.edit_budget or _MOST_EDITS, _MOST_EDITS)
    text = fill(
        style,
        skill=show_skill(skill),
        notes=notes,
        edit_format=fill("edit_format"),
        most=most,
        cases=show_cases(cases, lab.settings.reflection_tokens),
    )
    endpoint = lab.optimizer.endpoint
    schema = brief_reflection(dict(endpoint.chat)["max_tokens"]) if endpoint.embedded else Reflection
    reply = await lab.optimizer.structured(text, schema, sample=sample, described=True, temperature=0.5)
    return Draft(as_edits(reply.edits[:most]), reply.analysis)


async def write_rule(lab: Lab, cases: Sequence[Evidence], number: int, sample: int) -> Draft:
    opening = _OPENINGS[number % len(_OPENINGS)]
    tokens = min(lab.settings.reflection_tokens, _RULE_CASE_TOKENS * len(cases))
    text = fill("rule", cases=show_cases(cases, tokens), opening=opening)
    sentence = rf"{opening} [^\n.]{{5,200}}\."
    reply = await lab.optimizer.reply(text, sample=sample, regex=sentence, max_tokens=96, temperature=0.3)
    rule = re.search(rf"^\W*({opening}\b.+)", visible_text(reply), re.MULTILINE)
    if not rule or was_cut_off(reply):
        raise UnreadableReply(f"model {lab.optimizer.name} gave no rule that starts with {opening!r}")
    return Draft([Edit("append", rule[1])])
