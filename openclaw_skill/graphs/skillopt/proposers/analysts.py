"""The paper's two analysts, of failures and of successes, and one that sets a failure beside a success."""

import math
from collections.abc import Mapping, Sequence

from openclaw_skill.graphs.skillopt.cases import Case
from openclaw_skill.graphs.skillopt.proposers.protocol import Briefing, Draft, Proposer
from openclaw_skill.graphs.skillopt.replies import Reflection, as_edits, brief_reflection
from openclaw_skill.graphs.skillopt.views import fill, show_case, show_cases, show_equipment, show_skill
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.transcript import render_transcript

_FAIR_TRIAL = 2  # proposals
_PAIRS = 3
_WORKED_ANSWER_WORDS = 8
_MOST_EDITS = 4
_ROOM_FOR_JSON = 160  # tokens


class Analyst(Proposer):
    """Its prompt is the file with its name."""

    async def propose(self, briefing: Briefing) -> Draft:
        most, optimizer = min(briefing.edit_budget or _MOST_EDITS, _MOST_EDITS), briefing.optimizer
        text = fill(
            self.name,
            skill=show_skill(briefing.skill),
            notes=briefing.notes,
            edit_format=fill("edit_format"),
            most=most,
            cases=self.show(briefing),
        )
        schema, hints = Reflection, {"temperature": 0.5}
        if optimizer.endpoint.embedded:  # a grammar keeps its text within the limit of a reply
            limit = dict(optimizer.endpoint.chat)["max_tokens"]
            schema, hints["max_tokens"] = brief_reflection(limit), max(limit, _ROOM_FOR_JSON)
        reply = await optimizer.structured(text, schema, sample=briefing.sample, described=True, **hints)
        return Draft(as_edits(reply.edits[:most]), reply.analysis)

    def show(self, briefing: Briefing) -> str:
        return show_cases(briefing.cases, briefing.max_tokens)


class FailureAnalyst(Analyst):
    name = "failures"
    weight = 7

    def most(self, styles: Sequence[Proposer], wins: float, tries: int) -> float:
        """Free-form reflections are slow. Beside styles that cost no call, an optimizer must earn them."""
        if wins or all(style.needs_model for style in styles):
            return math.inf
        return _FAIR_TRIAL if tries < _FAIR_TRIAL else 1


class SuccessAnalyst(Analyst):
    name = "successes"
    reads = "successes"


class Contrast(Analyst):
    """A failure beside a success on the same task: another try, or a reference that shows the way."""

    name = "contrast"
    weight = 2

    def has_work(self, cases: Sequence[Case], train: Mapping[str, Task]) -> bool:
        return any(map(_has_counterpart, cases))

    def show(self, briefing: Briefing) -> str:
        cases = list(filter(_has_counterpart, briefing.cases))[:_PAIRS]
        each = briefing.max_tokens // (2 * len(cases) + 1)
        parts = [show_equipment(cases, each // 2)]
        for case in cases:
            success = render_transcript(case.success, each, case.is_aside) if case.success else case.answer
            parts.append(f"<case>\n{show_case(case, each)}\n</case>\n<success>\n{success}\n</success>")
        return "\n\n".join(filter(None, parts))


def _has_counterpart(case: Case) -> bool:
    """A success shows the way only by its steps, or by an answer that is more than a result."""
    work = [message for message in case.success if message.type == "ai"]
    texts = (case.answer, *(message.text for message in work))
    return len(work) > 1 or any(len(text.split()) > _WORKED_ANSWER_WORDS for text in texts)
