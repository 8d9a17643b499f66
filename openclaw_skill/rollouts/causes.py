"""Why a rollout did not end as it should. What the agent or a skill caused is a failure, not an outage."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from langchain_core.messages import AIMessage

from openclaw_skill.agents.base import Stop
from openclaw_skill.errors import ContextOverflow, OpenClawSkillError, Unscorable
from openclaw_skill.models.failures import RejectedRequest, agents_model_failure, is_outage, refuse_broken_off
from openclaw_skill.redaction import describe, redact
from openclaw_skill.rollouts.rollout import Rollout

CAUSES: Mapping[str, str] = {
    "turns": "ran out of turns",
    "time": "ran out of time",
    "cut_off": "had the reply cut off at the token limit",
    "filtered": "had the reply refused or stopped by a content filter",
    "overflow": "overflowed the context window",
    "rejected": "had a request rejected",
    "crashed": "raised an error",
}
# Where the providers put the reason that a reply ended, and what they call it.
_REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
_FILTERED = re.compile(
    r"content.(filter|policy|management)|refusal|safety|recitation|prohibited|blocklist|guardrail|^spii$",
    re.IGNORECASE,
)


def failure_of(error: Exception, agent: str) -> tuple[Stop, str]:
    """How an agent failed, and the error as one line. Raises if the fault was not the agent's."""
    # A user's agent calls its own model, whose 401 must stop the run too.
    known = error if isinstance(error, OpenClawSkillError) else agents_model_failure(error, agent)
    if isinstance(known, ContextOverflow):
        return "overflow", redact(str(known))
    if isinstance(known, RejectedRequest):
        return "filtered" if _FILTERED.search(str(known)) else "rejected", redact(str(known))
    if known:
        raise known from None
    if is_outage(error):
        raise Unscorable(f"a server that the agent needs failed: {describe(error)}") from None
    return "crashed", describe(error)


def unfinished(reply: AIMessage) -> Stop | None:
    """Why this reply is no answer, if the provider says that it is none. Raises if the server failed."""
    try:
        refuse_broken_off(reply)
    except ConnectionError as error:
        raise Unscorable(str(error)) from None
    details = reply.response_metadata
    reasons = [*map(details.get, _REASON_KEYS), (details.get("incomplete_details") or {}).get("reason")]
    reason = str(next(filter(None, reasons), "")).lower()
    if _FILTERED.search(reason) or reply.additional_kwargs.get("refusal"):
        return "filtered"
    return "cut_off" if reason in _CUT_OFF else None


def explain(stop: Stop, detail: str = "") -> str:
    return f"The agent {CAUSES[stop]}" + (f": {detail}" if detail else ".")


def count_failures(rollouts: Iterable[Rollout]) -> dict[str, int]:
    """How many fell short of a full score for each cause, the commonest first."""
    return dict(Counter(rollout.stop for rollout in rollouts if rollout.cause).most_common())


def describe_failures(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {CAUSES[stop]}" for stop, count in counts.items())


class StartCheck:
    """Tells a set-up error from failures: an agent has only ever failed, in one way, before any reply."""

    def __init__(self) -> None:
        self._failures: dict[str, list[Rollout]] = {}  # by agent
        self._working: set[str] = set()

    def observe(self, rollout: Rollout) -> None:
        if rollout.agent in self._working or rollout.score is None:
            return
        failures = self._failures.setdefault(rollout.agent, [])
        failures.append(rollout)
        is_early = not rollout.usage and rollout.stop in ("crashed", "rejected")
        if not is_early or _without_ids(rollout.cause) != _without_ids(failures[0].cause):
            self._working.add(rollout.agent)
            del self._failures[rollout.agent]

    def suspects(self) -> list[Rollout]:
        return next(iter(self._failures.values()), [])


def _without_ids(text: str) -> str:
    return re.sub(r"[\w-]*\d[\w-]*", "#", text)
