"""A LangSmith project's traces as conversations, with their ratings and their tools' recorded results."""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from langchain_core.messages import AIMessage, ToolMessage

from openclaw_skill.agents.on_demand import LOADER
from openclaw_skill.agents.skill_reader import READER
from openclaw_skill.errors import InputError
from openclaw_skill.mining.conversation import Conversation, Exchange, Minutes
from openclaw_skill.models.structured import visible_text
from openclaw_skill.review.langsmith.reading import reading
from openclaw_skill.review.langsmith.traces import Traced, read_traces
from openclaw_skill.rollouts import Json

_GOOD = 0.5  # of the scale. Just this is neither good nor bad
_SKILL_TOOLS = (READER, LOADER)  # their recorded results would be the old skill, whatever is on trial
_RUNS_AT_ONCE = 50  # their ids go in a URL


async def read_project(
    project: str, since: datetime, feedback: str | None, scale: tuple[float, float], skipped: Counter[str]
) -> list[Conversation]:
    traces = await read_traces(project, since, datetime.now(UTC))
    if not traces:
        raise InputError(f"project {project!r} has no finished trace since {since:%F}")
    key = _feedback_key(traces, feedback)
    scores = {trace.root.id: trace.score(key, scale) for trace in traces}
    bad = {run for run, score in scores.items() if score is not None and score < _GOOD}
    wanted = await asyncio.to_thread(_corrected_outputs, sorted(bad), key)
    tools: dict[str, Json] = {call["name"]: {} for trace in traces for call in trace.calls.values()}
    tools |= {name: tool for trace in traces for name, tool in trace.every_tool.items()}
    # Each trace of a thread repeats the turns before it, so a later trace takes an earlier one's place.
    threads: dict[tuple[tuple[str, str], ...], tuple[Traced, list[Exchange]]] = {}
    for trace in traces:
        if not (exchanges := _exchanges(trace)):
            skipped["traces with no request"] += 1
            continue
        turns = tuple((exchange.said, exchange.reply) for exchange in exchanges)
        _, earlier = threads.pop(turns[:-1], (trace, exchanges[:-1]))
        run = trace.root.id
        rated = _rated(
            exchanges[-1], scores[run], trace.comments(key) if run in bad else "", wanted.get(run, "")
        )
        threads[turns] = trace, [*earlier, *rated]
    return [
        Conversation(f"langsmith:{trace.root.id}", partial(list, exchanges), _fixtures(trace, tools))
        for trace, exchanges in threads.values()
    ]


def _feedback_key(traces: Sequence[Traced], given: str | None) -> str:
    keys = sorted({key for trace in traces for key in trace.root.feedback_stats or {}})
    if (given and given not in keys) or (not given and len(keys) > 1):
        raise InputError(
            f"name the feedback that holds your users' ratings, from: {', '.join(keys) or 'none'}"
        )
    return given or "".join(keys)


def _exchanges(trace: Traced) -> list[Exchange]:
    minutes = Minutes()
    for message in trace.messages:
        if message.type == "human":
            minutes.said(message.text)
        elif isinstance(message, AIMessage):
            minutes.replied(visible_text(message))
            for call in (call for call in message.tool_calls if call["name"] not in _SKILL_TOOLS):
                minutes.called(call["id"] or "", call["name"], call["args"])
        elif isinstance(message, ToolMessage):
            minutes.returned(message.tool_call_id, message.text, message.text.startswith("Error"))
    exchanges = list(minutes.finished(at_end=True))
    for exchange in exchanges[-1:]:
        exchange.time = trace.root.start_time.astimezone(UTC).isoformat()
    return exchanges


def _rated(last: Exchange, score: float | None, comment: str, wanted: str) -> list[Exchange]:
    """A bad rating's comment is a correction, and its corrected output is the reply that was `wanted`."""
    last.liked = None if score is None or score == _GOOD else score > _GOOD
    if last.liked is False and (comment or wanted):
        return [last, Exchange(comment or f"The reply should have been: {wanted}", reply=wanted, unsaid=True)]
    return [last]


def _corrected_outputs(runs: Sequence[str], key: str) -> dict[str, str]:
    with reading("feedback", None) as client:
        batches = (runs[start : start + _RUNS_AT_ONCE] for start in range(0, len(runs), _RUNS_AT_ONCE))
        items = (
            item for batch in batches for item in client.list_feedback(run_ids=batch, feedback_key=[key])
        )
        return {str(item.run_id): _text(item.correction) for item in items if item.correction}


def _text(correction: object) -> str:
    while isinstance(correction, dict) and len(correction) == 1:
        (correction,) = correction.values()
    return correction if isinstance(correction, str) else json.dumps(correction, ensure_ascii=False)


def _fixtures(trace: Traced, tools: dict[str, Json]) -> list[Json]:
    """One for every tool of the project, so that a rollout has the same ones to choose from."""
    return [
        {
            "name": name,
            **{part: tool[part] for part in ("description", "parameters") if tool.get(part)},
            "calls": [
                {"args": call["args"], "result": trace.results[call_id]}
                for call_id, call in trace.calls.items()
                if call["name"] == name and call_id in trace.results
            ],
        }
        for name, tool in sorted(tools.items())
        if name not in _SKILL_TOOLS
    ]
