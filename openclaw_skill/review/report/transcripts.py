"""A rollout's transcript, cut to a size that keeps the page quick."""

import json
from collections.abc import Iterator, Sequence

from langchain_core.messages import BaseMessage

from openclaw_skill.tasks.history import is_history, without_history
from openclaw_skill.tasks.transcript import shorten

_PART_CHARACTERS = 2000
_PARTS = 30
_SPEAKERS = {"human": "user", "ai": "agent", "tool": "result"}


def request(messages: Sequence[BaseMessage]) -> str:
    return next((message.text for message in without_history(messages) if message.type == "human"), "")


def parts(messages: Sequence[BaseMessage]) -> list[tuple[str, str]]:
    """Speaker and text. A long conversation loses its middle."""
    found = [
        (f"earlier {speaker}" if is_history(message) else speaker, shorten(text, _PART_CHARACTERS))
        for message in messages
        for speaker, text in _said(message)
    ]
    if len(found) > _PARTS:
        found[_PARTS // 2 : -_PARTS // 2] = [("gap", f"{len(found) - _PARTS} more messages")]
    return found


def _said(message: BaseMessage) -> Iterator[tuple[str, str]]:
    calls, broken = getattr(message, "tool_calls", ()), getattr(message, "invalid_tool_calls", ())
    pictures = "".join("[picture]\n" for block in message.content_blocks if block["type"] == "image")
    if message.text or pictures or not (calls or broken):
        yield _SPEAKERS.get(message.type, message.type), pictures + message.text
    for call in calls:
        arguments = (
            f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
            for name, value in call["args"].items()
        )
        yield "call", "\n".join([call["name"], *arguments])
    for call in broken:
        yield "call", f"{call['name']} (malformed)\n{call['args']}"
