"""Production traces with feedback, as evidence for reflection and as SFT data."""

import asyncio
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolCall,
    ToolMessage,
    convert_to_openai_messages,
)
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


@dataclass
class Traced:
    """A root run, with the conversation and tools of the model call that answered the user."""

    root: Any
    messages: list[BaseMessage]
    tools: list[Json] = field(default_factory=list)
    rank: tuple[bool, datetime] | None = None
    # Over all of its model calls, a sub-agent's too: tools by name, and messages about them by call id.
    every_tool: dict[str, Json] = field(default_factory=dict)
    calls: dict[str | None, ToolCall] = field(default_factory=dict)
    results: dict[str | None, str] = field(default_factory=dict)

    def add(self, call: Any) -> None:
        if not (messages := _conversation(call)):
            return
        # The last call whose reply the user got: a guard or a title writer may come after it.
        rank, tools = (messages[-1].text in self._replies, call.start_time), _tools(call)
        if self.rank is None or rank > self.rank:
            self.rank, self.messages, self.tools = rank, messages, tools
        self.every_tool |= {
            tool["function"]["name"]: tool["function"] for tool in tools if "function" in tool
        }
        self.calls |= {one["id"]: one for message in messages for one in getattr(message, "tool_calls", ())}
        self.results |= {one.tool_call_id: one.text for one in messages if isinstance(one, ToolMessage)}

    @cached_property
    def _replies(self) -> set[str]:
        return _strings(self.root.outputs)

    def score(self, key: str, scale: tuple[float, float]) -> float | None:
        stats, (worst, best) = (self.root.feedback_stats or {}).get(key), scale
        if not stats or stats.avg is None:
            return None
        if not 0 <= (score := (stats.avg - worst) / (best - worst)) <= 1:
            raise InputError(f"trace {self.root.id} has a {key} of {stats.avg:g}: pass scale=(worst, best)")
        return float(score)

    def comments(self, key: str) -> str:
        return "\n".join(filter(None, self.root.feedback_stats[key].comments or []))


async def read_traces(
    project: str, start: datetime, end: datetime, feedback: str | None = None, client: Client | None = None
) -> list[Traced]:
    """The finished traces, oldest first. With `feedback`, only those that have a score under that key."""
    with reading(f"project {project!r}", client) as client:
        found = await asyncio.to_thread(client.read_project, project_name=project)
        runs: Any = await asyncio.to_thread(getattr, client, "runs")  # the first use calls the server
        window = {"project_ids": [str(found.id)], "min_start_time": start, "has_error": False}
        rated = f"feedback.{feedback}:*" if feedback and re.fullmatch(r"\w+", feedback) else omit
        selects = [*_CONTENT, "METADATA", "FEEDBACK_STATS"]
        query = runs.query(**window, max_start_time=end, is_root=True, filter=rated, selects=selects)
        traces = {root.id: Traced(root, _outline(root)) async for root in query if _is_usable(root, feedback)}
        # A trace that starts inside the range may make its last call after it.
        later = end + timedelta(days=1)
        query = runs.query(
            **window, max_start_time=later, run_type="LLM", trace_filter=rated, selects=_CONTENT
        )
        async for call in query:
            if call.trace_id in traces:
                traces[call.trace_id].add(call)
    return sorted(traces.values(), key=lambda one: (one.root.start_time, one.root.id))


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
    found = await read_traces(project, start, end, feedback, client)
    if not found:
        raise InputError(
            f"no trace in {project!r} has {feedback!r} feedback from {start:%F %R} to {end:%F %R} UTC"
        )
    return [_trace(one, feedback, scale) for one in found]


load_traces = blocking(aload_traces)


def sft_rows(traces: Iterable[Trace], min_score: float = 1.0) -> list[Json]:
    """The good traces as `messages` and `tools` in OpenAI's form, which `train_sft` takes."""
    return [trace.row for trace in traces if trace.score >= min_score]


def _is_usable(root: Run, feedback: str | None) -> bool:
    stats = (root.feedback_stats or {}).get(feedback or "")
    rated = feedback is None or (stats and stats.avg is not None)
    # Our own rollouts may share the project, and some of them are on the test split.
    return bool(rated and root.outputs and JOB not in (root.metadata or {}))


def _trace(traced: Traced, key: str, scale: tuple[float, float]) -> Trace:
    return Trace(
        messages=[message for message in traced.messages if message.type != "system"],
        score=traced.score(key, scale) or 0.0,
        feedback=traced.comments(key),
        id=traced.root.id,
        row={"messages": convert_to_openai_messages(traced.messages), "tools": traced.tools},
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
