"""Cells that hold a conversation, in OpenAI's, ShareGPT's or LangChain's layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.cells import as_json, as_text, unpacked

_ROLES = {"human": "user", "developer": "system"} | dict.fromkeys(("gpt", "ai", "model", "bot"), "assistant")


@dataclass(frozen=True)
class ChatLine:
    role: str
    text: str
    pictures: Sequence[str] = ()
    calls: str = ""  # of tools, as JSON


def read_chat(cell: object) -> list[ChatLine]:
    """Empty if the cell holds anything else."""
    items = unpacked(cell)
    if not isinstance(items, list) or not all(map(_is_message, items)):
        return []
    return list(map(_line, items))


def chat_text(lines: Sequence[ChatLine]) -> str:
    """Instructions and a request are sent as they are. A longer exchange names who said what."""
    if all(line.role in ("system", "user") for line in lines):
        return "\n\n".join(line.text for line in lines if line.text)
    return "\n\n".join(f"{line.role.title()}: {f'{line.text} {line.calls}'.strip()}" for line in lines)


def _is_message(item: object) -> bool:
    if not isinstance(item, dict):
        return False
    has_role = "role" in item or item.get("type") in ("human", "ai", "system", "tool")
    return (has_role and ("content" in item or "tool_calls" in item)) or {"from", "value"} <= item.keys()


def _line(message: dict[str, Any]) -> ChatLine:
    role = as_text(message.get("role") or message.get("from") or message.get("type")).lower()
    content = message.get("content", message.get("value"))
    texts, pictures = [], []
    for part in content if isinstance(content, list) else [content]:
        match part:
            case {"text": str(text)}:
                texts.append(text)
            case {"image_url": {"url": str(url)} | str(url)}:
                pictures.append(url)
            case {"type": "thinking" | "reasoning"}:
                pass
            case {"type": kind}:
                raise InputError(f"one of its messages has a part of type {kind!r}, which cannot be sent")
            case _:
                texts.append(as_text(part))
    calls = as_json(message["tool_calls"]) if message.get("tool_calls") else ""
    return ChatLine(_ROLES.get(role, role), "\n\n".join(texts).strip(), pictures, calls)
