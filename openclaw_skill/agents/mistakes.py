"""An agent's own mistakes, and what its model is told of them, in rollouts and `skill_agent` alike."""

import json
from collections.abc import Iterable

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from pydantic import ValidationError

from openclaw_skill.models.misshapen import NOT_AN_OBJECT


class AgentStopped(RuntimeError):
    """The agent ended without an answer through no outage, so the task counts as failed."""


def unknown_tool(call: ToolCall, names: Iterable[str]) -> ToolMessage:
    return mistake(call["id"], call["name"], f"There is no such tool. Use one of: {', '.join(names)}.")


def bad_arguments(call: ToolCall, error: ValidationError) -> ToolMessage:
    problems = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
    return mistake(call["id"], call["name"], f"Bad arguments. {'; '.join(problems)}")


def unreadable_calls(reply: AIMessage) -> list[ToolMessage]:
    return [mistake(call["id"], call["name"], _fault_of(call["args"])) for call in reply.invalid_tool_calls]


def _fault_of(arguments: str | None) -> str:
    try:
        if not isinstance(json.loads(arguments or ""), dict):
            return NOT_AN_OBJECT
    except ValueError:
        pass
    return "The arguments are not valid JSON."


def mistake(call_id: str | None, name: str | None, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call_id or "call", name=name, status="error")
