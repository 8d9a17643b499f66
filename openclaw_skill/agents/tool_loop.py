"""Every decision of the tool loop. `ModelAgent` and `skill_agent` only carry them out."""

import json
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Literal

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage
from pydantic import ValidationError

from openclaw_skill.models.misshapen import NOT_AN_OBJECT

MAX_TURNS = 30
Move = Literal["ask", "done", "turns"]


def next_move(messages: Sequence[BaseMessage], max_turns: int) -> Move:
    """What follows once every call so far has its result. Each prompt has `max_turns` model calls."""
    if isinstance(messages[-1], AIMessage):
        return "done"
    return "ask" if has_turns_left(messages, max_turns) else "turns"


def has_turns_left(messages: Sequence[BaseMessage], max_turns: int) -> bool:
    recent = takewhile(lambda message: not isinstance(message, HumanMessage), reversed(messages))
    return len([message for message in recent if isinstance(message, AIMessage)]) < max_turns


def with_unreadable_calls(reply: AIMessage) -> list[BaseMessage]:
    """The reply, and at once the results of those of its calls that no tool can be given."""
    calls = reply.invalid_tool_calls
    return [reply, *(mistake(call["id"], call["name"], _fault_of(call["args"])) for call in calls)]


def unknown_tool(call: ToolCall, names: Iterable[str]) -> ToolMessage:
    return mistake(call["id"], call["name"], f"There is no such tool. Use one of: {', '.join(names)}.")


def bad_arguments(call: ToolCall, error: ValidationError) -> ToolMessage:
    problems = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
    return mistake(call["id"], call["name"], f"Bad arguments. {'; '.join(problems)}")


def _fault_of(arguments: str | None) -> str:
    try:
        if not isinstance(json.loads(arguments or ""), dict):
            return NOT_AN_OBJECT
    except ValueError:
        pass
    return "The arguments are not valid JSON."


def mistake(call_id: str | None, name: str | None, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call_id or "call", name=name, status="error")
