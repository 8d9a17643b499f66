"""A conversation in the shape of an OpenClaw transcript, which is what graders read."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from openclaw_skill.models.structured import visible_text

Event = dict[str, Any]


def openclaw_events(messages: Sequence[BaseMessage]) -> list[Event]:
    """No aliases such as `params` or `tool_use`: they would lift scores above upstream's."""
    return [{"type": "message", "message": body} for body in map(_body, messages) if body]


def _body(message: BaseMessage) -> Event | None:
    if isinstance(message, HumanMessage):
        return {"role": "user", "content": [_text(message.text)]}
    if isinstance(message, ToolMessage):
        return {
            "role": "toolResult",
            "toolCallId": message.tool_call_id,
            "toolName": message.name,
            "content": [_text(message.text)],
            "isError": message.status == "error",
            **({"details": message.artifact} if isinstance(message.artifact, dict) else {}),
        }
    return _assistant(message) if isinstance(message, AIMessage) else None


def _assistant(message: AIMessage) -> Event:
    said = visible_text(message)
    calls = [
        {"type": "toolCall", "id": call["id"], "name": call["name"], "arguments": call["args"]}
        for call in message.tool_calls
    ]
    counted = message.usage_metadata
    sent, received = (counted["input_tokens"], counted["output_tokens"]) if counted else (0, 0)
    return {
        "role": "assistant",
        "content": [_text(said), *calls] if said else calls,
        "stopReason": "toolUse" if calls else "stop",
        "model": message.response_metadata.get("model_name", ""),
        "usage": {
            "input": sent,
            "output": received,
            "cacheRead": 0,
            "cacheWrite": 0,
            "totalTokens": sent + received,
            "cost": {"total": 0},
        },
    }


def _text(text: str) -> Event:
    return {"type": "text", "text": str(text)}
