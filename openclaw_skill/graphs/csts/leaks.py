"""Literals that a skill took from its task's answers, outputs or feedback, and not from the request."""

import re
from collections.abc import Iterator, Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from openclaw_skill.models.structured import visible_text

_TOKEN = re.compile(r"[\w.:/@-]+", re.ASCII)
_NUMBER = re.compile(r"\d+(?:\.\d+)*")
_LABEL = re.compile(r"^[A-Za-z_]+:(?!/)")
_THOUSANDS = re.compile(r"(?<![\d,.])\d{1,3}(?:,\d{3})+(?!,?\d)")
_EXIT_NOTE = re.compile(r"\(exit code \d+\)")
# Numbers that any text may hold: small and round ones, years, and those that computing is full of.
_COMMON = re.compile(
    r"\d|1[0-68]|\d5|\d0+|[12]50+|\d\.\d|0\.0*\d|0\.\d[059]|3\.1\d|20[0-3]\d"
    r"|24|32|48|64|72|86|99|120|360|365|3600|86400|128|25[56]|512|1024|2048|4096|8192"
    r"|20[14]|30[12]|40[134]|429|50[23]|443|8080|644|755|777|127\.0\.0\.1|0\.0\.0\.0"
)
_STANDARD = re.compile(r"\b(?:iso|rfc|ieee|pep)[ -]?\d[\d-]*|\b(?:cp|gb|windows)-?\d+", re.IGNORECASE)
_VERSIONED = re.compile(r"[a-z]+-?[\d.]+(?:[_-]\w+)*", re.IGNORECASE)  # UTF-8, sha256, python3
# A small number that numbers a list, follows an option or sets a limit is no result.
_SETTING = re.compile(
    r"^\d+\. |(?:(?<!\w)--?[a-z][\w-]*[ =]|\b(?:head|tail) -|\b(?:under|over|within|every|first|last|top|step"
    r"|at most|at least|up to|(?:more|less|fewer|longer) than|limit|timeout|sleep) )\d{1,3}\b(?!\.\d)",
    re.IGNORECASE | re.MULTILINE,
)
_SHORT_REPLY = 4  # words; a reply this short is the answer itself
_SHORT_RESULT = 100  # characters; even a common number is a result in an output this short
_SHORTEST_WORD = 4  # "A", "no" and "yes" are answers too, but any text may hold them


def leaked_literals(
    text: str, request: str, answers: Sequence[str], messages: Sequence[BaseMessage], *told: str
) -> list[str]:
    """`told` is what else the skill's writer read, such as feedback."""
    outputs = [_EXIT_NOTE.sub("", m.text) for m in messages if isinstance(m, ToolMessage)]
    replies = [visible_text(m) for m in messages if isinstance(m, AIMessage)]
    found = [value for seen in (*outputs, *replies[-1:], *told) for value in _results(seen)]
    if not outputs:
        found += [reply.rstrip(".") for reply in replies[-1:] if len(reply.split()) <= _SHORT_REPLY]
    request, text = _plain(request), _SETTING.sub(" ", _STANDARD.sub(" ", _plain(text)))
    # An answer counts even if the request holds it, as a passage does.
    literals = [*answers, *(value for value in dict.fromkeys(found) if not _holds(request, value))]
    telling = (value for value in literals if len(value) >= _SHORTEST_WORD or _NUMBER.search(value))
    return sorted({value for value in telling if _holds(text, value)})


def _results(output: str) -> Iterator[str]:
    """The numbers, dates and ids that would not be in a text by chance."""
    for token in _TOKEN.findall(_without_separators(output)):
        value = _LABEL.sub("", token).strip(".:/-")
        if len(value) < 2 or not (numbers := _NUMBER.findall(value)):
            continue
        common = len(numbers) <= 2 and all(map(_COMMON.fullmatch, numbers))
        stated = len(output) <= _SHORT_RESULT and not _VERSIONED.fullmatch(value)
        if stated or not common:
            yield value


def _without_separators(text: str) -> str:
    return _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)


def _plain(text: str) -> str:
    return _without_separators(text).casefold()


def _holds(plain: str, literal: str) -> bool:
    literal = _plain(literal)
    alone = rf"(?<![\w$])(?<!\d\.){re.escape(literal)}(?!\w|\.\d*[1-9])"
    return literal in plain and re.search(alone, plain, re.ASCII) is not None
