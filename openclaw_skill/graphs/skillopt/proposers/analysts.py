"""The paper's two analysts, which reflect on a minibatch of failures and on one of successes."""

import math
from collections.abc import Sequence

from openclaw_skill.graphs.skillopt.proposers.protocol import Briefing, Draft, Proposer
from openclaw_skill.graphs.skillopt.replies import Reflection, as_edits, brief_reflection
from openclaw_skill.graphs.skillopt.views import fill, show_cases, show_skill

_SMALL_MODEL_TRIES = 2
_MOST_EDITS = 4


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
            cases=show_cases(briefing.cases, briefing.max_tokens),
        )
        endpoint = optimizer.endpoint
        schema = brief_reflection(dict(endpoint.chat)["max_tokens"]) if endpoint.embedded else Reflection
        reply = await optimizer.structured(
            text, schema, sample=briefing.sample, described=True, temperature=0.5
        )
        return Draft(as_edits(reply.edits[:most]), reply.analysis)


class FailureAnalyst(Analyst):
    name = "failures"
    weight = 7

    def most(self, styles: Sequence[Proposer], wins: float, small_model: bool) -> float:
        """A small model's free-form reflections are slow and seldom usable, so it gets few until one wins."""
        return _SMALL_MODEL_TRIES if small_model and not wins else math.inf


class SuccessAnalyst(Analyst):
    name = "successes"
    reads = "successes"
