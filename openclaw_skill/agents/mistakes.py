"""What a model is told about a tool call that cannot be run. Rollouts and `skill_agent` say the same."""

from collections.abc import Iterable

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from pydantic import ValidationError


def unknown_tool(call: ToolCall, names: Iterable[str]) -> ToolMessage:
    return mistake(call["id"], call["name"], f"There is no such tool. Use one of: {', '.join(names)}.")


def bad_arguments(call: ToolCall, error: ValidationError) -> ToolMessage:
    problems = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
    return mistake(call["id"], call["name"], f"Bad arguments. {'; '.join(problems)}")


def unreadable_calls(reply: AIMessage) -> list[ToolMessage]:
    text = "The arguments are not valid JSON."
    return [mistake(call["id"], call["name"], text) for call in reply.invalid_tool_calls]


def mistake(call_id: str | None, name: str | None, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call_id or "call", name=name, status="error")
