"""A conversation as text of bounded size, for judges and optimizers to read."""

import json
from collections.abc import Sequence

from langchain_core.messages import BaseMessage, ToolMessage

BYTES_PER_TOKEN = 3.5
_SHORTEST_PART = 200
_SPEAKERS = {"human": "User", "ai": "Agent", "tool": "Result", "system": "System"}


def count_tokens(text: str) -> int:
    """An estimate that needs no tokenizer. Counting bytes keeps it fair to scripts such as Chinese."""
    return round(len(text.encode(errors="replace")) / BYTES_PER_TOKEN)


def shorten(text: str, characters: int) -> str:
    """Keep both ends, where the question and the conclusion usually are."""
    if len(text) <= characters:
        return text
    half = max(1, (characters - 7) // 2)
    return f"{text[:half]} [...] {text[-half:]}"


def render_transcript(messages: Sequence[BaseMessage], max_tokens: int) -> str:
    """Shortens the longest parts, then drops middle turns. A tool call always stays with its result."""
    turns: list[list[str]] = []
    for message in messages:
        if not (isinstance(message, ToolMessage) and turns):
            turns.append([])
        if message.text or not getattr(message, "tool_calls", None):
            turns[-1].append(f"{_SPEAKERS.get(message.type, message.type)}: {message.text}")
        for call in getattr(message, "tool_calls", ()):
            turns[-1].append(f"Agent calls {call['name']}: {json.dumps(call['args'], ensure_ascii=False)}")

    limit = max((len(part) for turn in turns for part in turn), default=0)
    kept = len(turns)
    while count_tokens(text := _joined(turns, kept, limit)) > max_tokens:
        if limit > _SHORTEST_PART or (kept <= 2 and limit > 20):
            limit = limit * 4 // 5
        elif kept > 2:
            kept = max(2, kept * 4 // 5)
        else:
            break
    return text


def _joined(turns: list[list[str]], kept: int, limit: int) -> str:
    if dropped := len(turns) - kept:
        head = kept // 2
        turns = [*turns[:head], [f"[{dropped} turns left out]"], *turns[head + dropped :]]
    return "\n".join(shorten(part, limit) for turn in turns for part in turn)
