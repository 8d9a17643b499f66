"""Literals that a skill took from its trajectory's outputs or feedback, not from the task."""

import re
from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from openclaw_skill.models.structured import visible_text

_VALUE = re.compile(r"[\w.:/@-]*\d[\w.:/@-]*")  # a number, date, id or the like
_LIST_MARKER = re.compile(r"^\d+\. ", re.MULTILINE)
_EXIT_NOTE = re.compile(r"\(exit code \d+\)")
_SHORT_REPLY = 4  # words; a reply this short is the answer itself
_SHORTEST_WORD = 4  # "A", "no" and "yes" are answers too, but any text may hold them


def leaked_literals(
    text: str, request: str, answers: Sequence[str], messages: Sequence[BaseMessage], feedback: str = ""
) -> list[str]:
    outputs = [_EXIT_NOTE.sub("", m.text) for m in messages if isinstance(m, ToolMessage)]
    replies = [visible_text(m) for m in messages if isinstance(m, AIMessage)]
    seen = [*outputs, *replies[-1:], feedback]
    found = [value.strip(".:/-") for output in seen for value in _VALUE.findall(output)]
    found = [value for value in found if len(value) > 1]
    if not outputs:
        found += [reply.rstrip(".") for reply in replies[-1:] if len(reply.split()) <= _SHORT_REPLY]
    # An answer counts even if the request holds it, as a passage does.
    literals = [*answers, *(value for value in dict.fromkeys(found) if not _holds(request, value))]
    text = _LIST_MARKER.sub("", text)
    telling = (value for value in literals if len(value) >= _SHORTEST_WORD or _VALUE.search(value))
    return sorted({value for value in telling if _holds(text, value)})


def _holds(text: str, literal: str) -> bool:
    text, literal = text.casefold(), literal.casefold()
    return literal in text and re.search(rf"(?<![\w$]){re.escape(literal)}(?!\w)", text) is not None
