"""Where cache marks go. Writing to a cache costs more than plain input, so only what will recur is marked."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import BaseMessage

from openclaw_skill.models.providers.base import Outgoing
from openclaw_skill.models.providers.history import blocks_of

Block = dict[str, Any]
Marker = Callable[[Block], list[Block]]

EPHEMERAL = {"type": "ephemeral"}
SHARED = "shared_characters"  # in a message's `additional_kwargs`: how much of it other calls start with
MARK_NAMES = ("cache_control", "cachePoint", "prompt_cache_breakpoint", "prompt_cache_options")


def cache_control(block: Block) -> list[Block]:
    return [{**block, "cache_control": EPHEMERAL}]


def has_marks(call: Outgoing) -> bool:
    """Whether the application places its own. A request may have only four."""
    settings = (getattr(call.chat, name, None) or {} for name in ("model_kwargs", "extra_body"))
    blocks = (block for message in call.messages for block in blocks_of(message))
    places = (call.options, *settings, *call.tools, *blocks)
    return any(name in place for place in places if isinstance(place, dict) for name in MARK_NAMES)


def goes_on(call: Outgoing) -> bool:
    """Whether a later call is likely to start with all of this one."""
    return bool(call.tools) or any(message.type == "ai" for message in call.messages)


def mark_system(call: Outgoing, marker: Marker) -> None:
    """Every task with the same skills starts with it."""
    if call.messages[0].type == "system":
        call.messages[0] = marked(call.messages[0], marker)


def mark_history(call: Outgoing, marker: Marker) -> None:
    """What came before the latest request, which the rival skills of a tree share."""
    latest = max((n for n, message in enumerate(call.messages) if message.type == "human"), default=0)
    if latest and call.messages[latest - 1].type == "ai":
        call.messages[latest - 1] = marked(call.messages[latest - 1], marker)


def mark_shared_start(call: Outgoing, marker: Marker) -> None:
    last = call.messages[-1]
    if (length := last.additional_kwargs.get(SHARED)) and isinstance(text := last.content, str):
        rest = [{"type": "text", "text": text[length:]}] if text[length:] else []
        blocks = [*marker({"type": "text", "text": text[:length]}), *rest]
        call.messages[-1] = last.model_copy(update={"content": blocks})


def marked(message: BaseMessage, marker: Marker) -> BaseMessage:
    """Only text can be relied on to take a mark."""
    blocks = blocks_of(message)
    if not blocks or not str(blocks[-1].get("text", "")).strip():
        return message
    return message.model_copy(update={"content": [*blocks[:-1], *marker(blocks[-1])]})
