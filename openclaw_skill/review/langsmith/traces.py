"""Production traces with feedback, as evidence for reflection and as SFT data."""

import asyncio
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_openai_messages
from langchain_core.utils.function_calling import convert_to_openai_tool
from langsmith import Client, omit
from langsmith.types import Run

from openclaw_skill.bridge import blocking
from openclaw_skill.errors import InputError
from openclaw_skill.graphs.skillopt import Evidence
from openclaw_skill.review.langsmith.reading import as_messages, reading
from openclaw_skill.rollouts import Json
from openclaw_skill.rollouts.tracing import JOB

_CONTENT = ["ID", "TRACE_ID", "START_TIME", "INPUTS", "OUTPUTS", "EXTRA"]


@dataclass(frozen=True)
class Trace(Evidence):
    """`messages` leave out the system prompt, which holds the old skill. `row` is all that the model saw."""

    id: str = ""
    row: Json = field(default_factory=dict, repr=False)


async def aload_traces(
    project: str,
    feedback: str,
    *,
    since: datetime | timedelta,
    until: datetime | None = None,
    scale: tuple[float, float] = (0, 1),
    client: Client | None = None,
) -> list[Trace]:
    """The finished traces whose root has a score under the key `feedback`, oldest first."""
    end = (until or datetime.now(UTC)).astimezone(UTC)
    start = end - since if isinstance(since, timedelta) else since.astimezone(UTC)
    if start >= end or scale[0] == scale[1]:
        raise InputError("since must be before until, and the ends of scale must differ")
    with reading(f"project {project!r}", client) as client:
        found = await asyncio.to_thread(client.read_project, project_name=project)
        runs: Any = await asyncio.to_thread(getattr, client, "runs")  # the first use calls the server
        window = {"project_ids": [str(found.id)], "min_start_time": start, "has_error": False}
        rated = f"feedback.{feedback}:*" if re.fullmatch(r"\w+", feedback) else omit
        selects = [*_CONTENT, "METADATA", "FEEDBACK_STATS"]
        query = runs.query(**window, max_start_time=end, is_root=True, filter=rated, selects=selects)
        roots = {root.id: root async for root in query if _is_usable(root, feedback)}
        replies = {root.id: _strings(root.outputs) for root in roots.values()}
        calls: dict[str, tuple[tuple[bool, datetime], list[BaseMessage], Any]] = {}
        # A trace that starts inside the range may make its last call after it.
        later = end + timedelta(days=1)
        query = runs.query(
            **window, max_start_time=later, run_type="LLM", trace_filter=rated, selects=_CONTENT
        )
        async for call in query:
            if call.trace_id in roots and (messages := _conversation(call)):
                # The last call whose reply the user got: a guard or a title writer may come after it.
                rank = messages[-1].text in replies[call.trace_id], call.start_time
                if call.trace_id not in calls or rank > calls[call.trace_id][0]:
                    calls[call.trace_id] = rank, messages, _tools(call)
    if not roots:
        raise InputError(
            f"no trace in {project!r} has {feedback!r} feedback from {start:%F %R} to {end:%F %R} UTC"
        )
    return [
        _trace(root, feedback, scale, *(calls[root.id][1:] if root.id in calls else (_outline(root), [])))
        for root in sorted(roots.values(), key=lambda root: (root.start_time, root.id))
    ]


load_traces = blocking(aload_traces)


def sft_rows(traces: Iterable[Trace], min_score: float = 1.0) -> list[Json]:
    """The good traces as `messages` and `tools` in OpenAI's form, which `train_sft` takes."""
    return [trace.row for trace in traces if trace.score >= min_score]


def _is_usable(root: Run, feedback: str) -> bool:
    stats = (root.feedback_stats or {}).get(feedback)
    # Our own rollouts may share the project, and some of them are on the test split.
    return bool(stats and stats.avg is not None and root.outputs and JOB not in (root.metadata or {}))


def _trace(root: Any, key: str, scale: tuple[float, float], messages: list[BaseMessage], tools: Any) -> Trace:
    stats, (worst, best) = root.feedback_stats[key], scale
    if not 0 <= (score := (stats.avg - worst) / (best - worst)) <= 1:
        raise InputError(f"trace {root.id} has a {key} of {stats.avg:g}: pass scale=(worst, best)")
    return Trace(
        messages=[message for message in messages if message.type != "system"],
        score=score,
        feedback="\n".join(filter(None, stats.comments or [])),
        id=root.id,
        row={"messages": convert_to_openai_messages(messages), "tools": tools},
    )


def _conversation(call: Any) -> list[BaseMessage]:
    """A model call's prompt and reply, as LangChain or a wrapped provider client traced them."""
    inputs = call.inputs or {}
    match call.outputs:
        case {"generations": [[{"message": reply}, *_]]}:
            prompt = inputs.get("messages", [None])[0]
        case {"choices": [{"message": reply}, *_]} | reply:
            prompt = inputs.get("messages")
    before, after = as_messages(prompt), as_messages(reply)
    return [*before, *after] if before and after else []


def _tools(call: Any) -> list[Json]:
    tools = call.inputs.get("tools") or (call.extra or {}).get("invocation_params", {}).get("tools") or []
    return [convert_to_openai_tool(tool) for tool in tools]


def _outline(root: Any) -> list[BaseMessage]:
    """For a trace without a readable model call: a graph's messages, or else its input and output."""

    def text(values: Json | None) -> str:
        value = next(iter(values.values())) if values and len(values) == 1 else values
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return as_messages(root.outputs.get("messages")) or [
        HumanMessage(text(root.inputs)),
        AIMessage(text(root.outputs)),
    ]


def _strings(value: Any) -> set[str]:
    if isinstance(value, dict | list):
        return set().union(*map(_strings, value.values() if isinstance(value, dict) else value))
    return {value} if isinstance(value, str) and value else set()
