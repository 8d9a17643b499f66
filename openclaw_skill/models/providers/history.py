"""Earlier replies, as the next model can take them.

Reasoning is private to the model that wrote it, and Claude's also to the text that came before it. So each
reply is signed with both. Another model gets only its text and its tool calls.
"""

import hashlib
import json
from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.messages.tool import tool_call

from openclaw_skill.models.structured import visible_text

AUTHOR, PREFIX = "author", "prefix"  # in a reply's `response_metadata`
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_THOUGHT_FIELDS = ("reasoning_content", "reasoning_details")


def handed_over(messages: Sequence[BaseMessage], author: str, labels: Collection[str]) -> list[BaseMessage]:
    """The conversation for this author. A reply with no signature is judged by its provider's label."""
    sent: list[BaseMessage] = []
    ids: dict[str | None, str | None] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            calls = _calls_in(message)
            if _is_foreign(message, author, labels):
                # Servers repeat ids, and limit their length and letters. Every one takes nine of these.
                ids = {call["id"]: f"c{len(sent):05}{number:03}" for number, call in enumerate(calls)}
                renamed = [{**call, "id": ids[call["id"]]} for call in calls]
                message = AIMessage(visible_text(message), tool_calls=renamed)
            else:
                ids = {}
                if message.invalid_tool_calls:
                    message = message.model_copy(update={"tool_calls": calls, "invalid_tool_calls": []})
        elif isinstance(message, ToolMessage) and message.tool_call_id in ids:
            message = message.model_copy(update={"tool_call_id": ids[message.tool_call_id]})
        sent.append(message)
    return sent


def for_any_model(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """For a model that signs nothing, such as the embedded one."""
    is_mixed = any(AUTHOR in message.response_metadata for message in messages)
    return handed_over(messages, "", ()) if is_mixed else list(messages)


def _is_foreign(reply: AIMessage, author: str, labels: Collection[str]) -> bool:
    details = reply.response_metadata
    if AUTHOR in details:
        return bool(details[AUTHOR] != author)
    return bool(labels) and details.get("model_provider") not in (None, *labels)


def _calls_in(reply: AIMessage) -> list[ToolCall]:
    """Servers parse the arguments of earlier calls too, so unreadable ones are left out."""
    unreadable = [
        tool_call(name=call["name"] or "unnamed", args={}, id=call["id"] or "call")
        for call in reply.invalid_tool_calls
    ]
    return [*unreadable, *reply.tool_calls]


def without_stale_thoughts(messages: Sequence[BaseMessage], tools: object) -> tuple[list[BaseMessage], str]:
    """Thinking stays only behind the very text that it was written behind. Also gives the whole's hash."""
    sent, so_far = [], hashlib.sha256(_bytes(tools))
    for message in messages:
        if isinstance(message, AIMessage) and message.response_metadata.get(PREFIX) != so_far.hexdigest():
            message = _thoughtless(message)
        sent.append(message)
        thoughts = [message.additional_kwargs.get(field) for field in _THOUGHT_FIELDS]
        calls = [(call["id"], call["name"], call["args"]) for call in getattr(message, "tool_calls", ())]
        so_far.update(_bytes([message.type, _unmarked(message), thoughts, calls]))
    return sent, so_far.hexdigest()


def _thoughtless(reply: AIMessage) -> AIMessage:
    content = reply.content
    if isinstance(content, list):
        content = [block for block in content if isinstance(block, str) or block.get("type") not in _THOUGHTS]
    fields = {name: value for name, value in reply.additional_kwargs.items() if name not in _THOUGHT_FIELDS}
    return reply.model_copy(update={"content": content, "additional_kwargs": fields})


def _unmarked(message: BaseMessage) -> list[dict[str, Any]]:
    return [
        {key: value for key, value in block.items() if key != "cache_control"} for block in blocks_of(message)
    ]


def blocks_of(message: BaseMessage) -> list[dict[str, Any]]:
    parts = [message.content] if isinstance(message.content, str) else message.content
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts if part]


def _bytes(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, default=str).encode()
