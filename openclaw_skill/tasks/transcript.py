"""A conversation as text of bounded size, for judges and optimizers to read."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from langchain_core.messages import BaseMessage, ToolCall, ToolMessage

from openclaw_skill.tasks.history import is_history

_Kind = Literal["result", "step", "essential", "aside"]

BYTES_PER_TOKEN = 3.5
_SHORTEST_PART = 200
_ASIDE = 160
_DESTINATION = 60  # the characters of a long call that tell which file it writes
_KINDS: dict[str, _Kind] = {"human": "essential", "tool": "result"}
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


@dataclass
class _Part:
    text: str
    kind: _Kind


def render_transcript(
    messages: Sequence[BaseMessage],
    max_tokens: int,
    is_aside: Callable[[BaseMessage], bool] = lambda _: False,
) -> str:
    """Tool output is cut first, and the requests and what the agent delivered last.

    A tool call always stays with its result. A turn that `is_aside` is only ever shown in brief.
    """
    turns = _turns(messages, is_aside)
    longest = max((len(part.text) for turn in turns for part in turn), default=0)
    limits: dict[_Kind, int] = {"result": longest, "step": longest, "essential": longest, "aside": _ASIDE}
    steps = [number for number, turn in enumerate(turns) if all(part.kind != "essential" for part in turn)]
    ladder: tuple[tuple[_Kind | list[int], int], ...] = (
        ("result", _SHORTEST_PART),
        ("step", _SHORTEST_PART),
        ("result", _SHORTEST_PART // 2),
        (steps, 0),
        ("essential", _SHORTEST_PART),
        (list(range(1, len(turns) - 1)), 0),
        *((kind, 20) for kind in limits),
    )
    dropped: set[int] = set()
    text = _joined(turns, dropped, limits)
    for what, least in ladder:
        size = len(what) if isinstance(what, list) else limits[what]
        while size > least and count_tokens(text) > max_tokens:
            size = max(least, size * 4 // 5)
            if isinstance(what, list):  # from the middle outwards
                dropped.update(what[size // 2 :][: len(what) - size])
            else:
                limits[what] = size
            text = _joined(turns, dropped, limits)
    return text


def _turns(messages: Sequence[BaseMessage], is_aside: Callable[[BaseMessage], bool]) -> list[list[_Part]]:
    turns: list[list[_Part]] = []
    delivered: dict[str, _Part] = {}  # the last reply, the last call, and the last long text for each file
    aside = False
    for message in messages:
        if not (isinstance(message, ToolMessage) and turns):
            turns.append([])
            aside = is_aside(message)
        calls, speaker = getattr(message, "tool_calls", ()), _SPEAKERS.get(message.type, message.type)
        if is_history(message):  # not the agent's work, so it must get neither the credit nor the blame
            made = "".join(f" (calls {call['name']}: {_arguments(call)})" for call in calls)
            kind: _Kind = "result" if message.type == "tool" else "step"
            turns[-1].append(_Part(f"{speaker}, earlier: {message.text}{made}", kind))
            continue
        if message.text or not calls:
            kind = "aside" if aside else _KINDS.get(message.type, "step")
            speaker = "Another step" if aside and message.type == "ai" else speaker
            turns[-1].append(_Part(f"{speaker}: {message.text}", kind))
            if message.type == "ai":
                delivered["reply"] = turns[-1][-1]
        for call in calls:
            text = f"{'Another step' if aside else 'Agent'} calls {call['name']}: {_arguments(call)}"
            turns[-1].append(part := _Part(text, "aside" if aside else "step"))
            if not aside:
                delivered["call"] = part
                if len(text) > 2 * _SHORTEST_PART:
                    delivered[text[:_DESTINATION]] = part
    for part in delivered.values():
        part.kind = "essential"
    return turns


def _arguments(call: ToolCall) -> str:
    """The short ones first, since they say where a long one goes."""
    by_size = sorted(call["args"].items(), key=lambda item: len(str(item[1])) > _SHORTEST_PART)
    return json.dumps(dict(by_size), ensure_ascii=False)


def _joined(turns: list[list[_Part]], dropped: set[int], limits: dict[_Kind, int]) -> str:
    lines = []
    for left_out, run in groupby(range(len(turns)), dropped.__contains__):
        if left_out:
            lines.append(f"[{len(list(run))} turns left out]")
        else:
            lines += [shorten(part.text, limits[part.kind]) for number in run for part in turns[number]]
    return "\n".join(lines)
