"""What any good result must hold, read from the one that the user accepted. It needs no model."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from itertools import groupby

from openclaw_skill.mining.interactions import gist_of
from openclaw_skill.skills.words import spelled_words, words

_TOKEN = re.compile(r"\w+(?:[./:-]\w+|(?<=\d),\d{3}\b)*|[^\w\s]")
_WORD = re.compile(r"[^\W\d_]+")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_IDENTIFIER = re.compile(r"\d|\w[._/]\w")
_SMALL_CHANGE, _SHORT, _MOST_FACTS, _ANCHORS, _LONGEST_COMPARED = 8, 12, 6, 3, 1500  # in tokens


@dataclass(frozen=True)
class Grounds:
    """What a result can be traced to."""

    asked: str  # the request, and any history
    corrections: str
    seen: str  # the input files, and what tools gave when the work was done again
    dates: Sequence[str]  # days on which it was done, which a later attempt would not repeat

    def is_dated(self, text: str) -> bool:
        invented = [day for day in _DATE.findall(text) if day not in self.seen]
        return any(day in text and day not in self.asked for day in (*self.dates, *invented))

    def determine(self, text: str) -> bool:
        """Whether the agent chose none of its words, so that a good attempt gives just this text."""
        return self._words.issuperset(_WORD.findall(text.casefold())) and not self.is_dated(text)

    @cached_property
    def _words(self) -> set[str]:
        return set(_WORD.findall(f"{self.asked} {self.corrections} {self.seen}".casefold()))


@dataclass(frozen=True)
class Expectation:
    wanted: list[str] = field(default_factory=list)
    unwanted: list[str] = field(default_factory=list)
    telling: bool = False  # it holds more than words of the request


def expect(accepted: str, rejected: str | None, grounds: Grounds, start: str | None = None) -> Expectation:
    """`start` is a file's text before any work was done. A reply has none."""
    is_reply = start is None
    added, removed = ([], []) if rejected is None else _corrected(accepted, rejected, grounds, is_reply)
    new = list(dict.fromkeys(tokens(added_lines(start or "", accepted))))
    asked, facts = set(tokens(grounds.asked)), _facts(new, grounds)
    if added or removed:
        facts = [fact for fact in facts if _IDENTIFIER.search(fact)]
    if is_reply:  # it need not say again what it was told to do
        order = gist_of(grounds.asked)
        asked = {token for token in asked if _IDENTIFIER.search(token) or order.isdisjoint(words(token))}
    # So that a result cannot pass with the convention alone, and none of the work.
    anchors = sorted((token for token in new if token in asked and _has_content(token)), key=_rank)[:_ANCHORS]
    wanted = [*added, *(one for one in facts or anchors if not any(one in span for span in added))]
    return Expectation(
        [one for one in wanted if not grounds.is_dated(one)], removed, bool(added or removed or facts)
    )


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


def added_lines(start: str, text: str) -> str:
    old = set(start.splitlines())
    return "\n".join(line for line in text.splitlines() if line not in old)


def unreachable(result: str, recorded: str, grounds: Grounds) -> list[str]:
    """Numbers and names that the agent got from its tools then, and that a rollout could not get."""
    reachable = set(tokens(f"{grounds.asked} {grounds.corrections} {grounds.seen}"))
    lost = set(tokens(recorded)) - reachable
    return [
        token for token in tokens(result) if token in lost and len(token) > 1 and _IDENTIFIER.search(token)
    ]


def _facts(result: Sequence[str], grounds: Grounds) -> list[str]:
    """What the agent found out: from its tools, or by a short sum. Many such words are prose."""
    seen, asked = set(tokens(grounds.seen)), set(tokens(grounds.asked.casefold()))
    short = len(result) <= _SHORT

    def is_fact(token: str) -> bool:
        if token in seen:
            return bool(_IDENTIFIER.search(token)) or (_has_content(token) and (short or token[0].isupper()))
        return short and bool(seen) and token[0].isdigit()

    facts = [token for token in result if token.casefold() not in asked and is_fact(token)]
    return facts if len(facts) <= _MOST_FACTS else []


def _corrected(accepted: str, rejected: str, grounds: Grounds, is_reply: bool) -> tuple[list[str], list[str]]:
    """What the correction put in and took out: all of a small change, or else what the user named."""
    differing = added_lines(accepted, rejected), added_lines(rejected, accepted)
    old, new = (list(_TOKEN.finditer(text))[:_LONGEST_COMPARED] for text in differing)
    matcher = SequenceMatcher(None, [m[0] for m in old], [m[0] for m in new], autojunk=False)
    changes = [change for change in matcher.get_opcodes() if change[0] != "equal"]
    gone = {place for _, start, end, _, _ in changes for place in range(start, end)}
    come = {place for *_, start, end in changes for place in range(start, end)}
    named = set(_WORD.findall(grounds.corrections.casefold())) | set(tokens(grounds.corrections))
    recased = {old[place][0].casefold() for place in gone}

    def is_named(token: str) -> bool:
        # A reply that talks about the correction has its words too, and those are no part of the work.
        if is_reply and len(come) > _SMALL_CHANGE and token.isalpha() and not token.isupper():
            return bool(re.search(rf"[\"'`“]{token}", grounds.corrections))
        return token in named or not named.isdisjoint(spelled_words(token.replace("_", " ")))

    def matters(token: str, places: set[int]) -> bool:
        small = len(places) <= _SMALL_CHANGE
        if not (small or _has_content(token)):
            return token in named and not token.isalpha() and token not in ".,"
        return is_named(token) or (small and (token.casefold() in recased or grounds.determine(token)))

    added = [
        span for span in _spans(new, {n for n in come if matters(new[n][0], come)}) if span not in rejected
    ]
    # Beside what the user named, the rest of a change is the agent's own doing.
    added = [span for span in added if any(map(is_named, filter(_has_content, tokens(span))))] or added
    dropped = {
        n
        for n in gone
        if (is_named(old[n][0]) and _has_content(old[n][0])) or (not come and len(gone) <= _SMALL_CHANGE)
    }
    removed = [span for span in _spans(old, dropped) if span not in accepted]
    return list(dict.fromkeys(added))[:_MOST_FACTS], list(dict.fromkeys(removed))[:_MOST_FACTS]


def _spans(found: Sequence[re.Match[str]], places: set[int]) -> Iterator[str]:
    """The text of each run of these tokens, line by line."""
    for _, run in groupby(enumerate(sorted(places)), lambda pair: pair[1] - pair[0]):
        first, *_, last = [found[place] for _, place in run] * 2
        yield from filter(None, map(str.strip, first.string[first.start() : last.end()].splitlines()))


def _has_content(token: str) -> bool:
    return bool(_IDENTIFIER.search(token) or spelled_words(token))


def _rank(token: str) -> tuple[bool, int]:
    return not _IDENTIFIER.search(token), -len(token)
