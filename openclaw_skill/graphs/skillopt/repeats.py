"""Keeps an edit from saying again what the skill says, with no model. It only ever trims what is new."""

import re
from dataclasses import dataclass, replace

from openclaw_skill.skills.edits import DOCUMENT, Edit, without_slow_field
from openclaw_skill.skills.words import stem

# Negations, numbers and operators all count, and so does the order of words.
_PIECE = re.compile(r"[\w']+|[<>=+/%$]|!=|(?<=\s)-(?=\w)")
_FILLER = re.compile(
    r"an?|the|again|also|always|be|do|ensure|important|make|must|please|remember|should|sure|that|to|you"
)
_SENTENCE = re.compile(r"(?<=[.!?])\s+(?=[A-Z])")
_BULLET = re.compile(r"[-*•] +")
_CONDITION = re.compile(r"\W*(if|when|for|unless|in|on)\b", re.IGNORECASE)
_LIMITS = re.compile(
    r"\b(no|not|never|avoid|if|when|unless|except|only|without|before|after|for)\b|n't", re.I
)
# Examples, code, tables and ordered steps: their lines mean nothing alone.
_RECORD = re.compile(r"^(Request: |Error: |```|~~~|\||\d+[.)] |[ \t]+\S)", re.MULTILINE)
_PARAGRAPH = re.compile(r"(?:```.*?```|(?!\n[ \t]*\n).)+", re.DOTALL)
_NEARLY_ALL = 0.7


@dataclass(frozen=True)
class _Statement:
    words: tuple[str, ...]
    limits: frozenset[str]  # the words that negate it or say when it holds
    condition: str  # the heading or lead-in that says so

    @classmethod
    def of(cls, text: str, condition: str = "") -> "_Statement":
        pieces = _PIECE.findall(text)
        telling = [piece for piece in pieces if piece == "A" or not _FILLER.fullmatch(piece.casefold())]
        words = tuple(stem(piece.casefold()) for piece in telling or pieces)
        return cls(words, frozenset(match[0].lower() for match in _LIMITS.finditer(text)), condition)

    def covers(self, other: "_Statement") -> bool:
        if len(other.words) < _NEARLY_ALL * len(self.words) or self.limits != other.limits:
            return False
        rest = iter(self.words)
        return self.condition in ("", other.condition) and all(word in rest for word in other.words)


def without_repeats(edit: Edit, body: str, written_by_hand: str) -> Edit | None:
    """None if nothing is left. A sentence that says a little more than a learned line takes its place."""
    if edit.path != DOCUMENT or edit.op == "delete":
        return edit
    stays = {"rewrite": "", "guide": without_slow_field(body)}.get(edit.op, body)
    if edit.op == "replace":
        if edit.anchor not in body.splitlines():  # part of a sentence
            return edit
        stays = body.replace(edit.anchor, "", 1)
    reader = _Reader(stays, written_by_hand if edit.op == "rewrite" else "")
    if not (text := reader.news(edit.text)):
        return None if edit.text.strip() else edit
    if edit.op == "append" and "\n" not in text:
        new = _Statement.of(text)
        for line in filter(None, without_slow_field(body).split("\n\n")):
            is_learned = "\n" not in line and line not in written_by_hand and body.count(line) == 1
            if is_learned and new.covers(_Statement.of(line)):
                return Edit("replace", text, line)
    return replace(edit, text=text) if reader.dropped else edit


def is_prose(text: str) -> bool:
    return not _RECORD.search(text)


def paragraphs_of(text: str) -> list[str]:
    return [found.strip("\n") for found in _PARAGRAPH.findall(text) if found.strip()]


class _Reader:
    """Tells what a text adds to the one that is `known`. A line of `spared` is never dropped."""

    def __init__(self, known: str, spared: str) -> None:
        self.dropped = False
        self._spared = set(spared.splitlines())
        self._said: list[_Statement] = []
        self._blocks: set[str] = set()  # records and headings
        self._condition, self._compares = "", False
        self.news(known)
        self._compares = True

    def news(self, text: str) -> str:
        self.dropped, self._condition = False, ""
        kept = list(filter(None, map(self._paragraph, paragraphs_of(text))))
        while self.dropped and kept and _leads_in(kept[-1].rpartition("\n")[2]):  # to nothing that is left
            kept[-1:] = filter(None, [kept[-1].rpartition("\n")[0]])
        return "\n\n".join(kept)

    def _paragraph(self, text: str) -> str:
        if is_prose(text):
            return "\n".join(filter(None, map(self._line, text.splitlines())))
        self._said += (_Statement.of(line, self._condition) for line in _steps(text))
        return self._once(text)

    def _line(self, line: str) -> str:
        if _leads_in(line):
            self._condition = line if _CONDITION.match(line) else ""
            return line if self._condition or not line.startswith("#") else self._once(line)
        bullet = match[0] if (match := _BULLET.match(line)) else ""
        sentences = _SENTENCE.split(line.removeprefix(bullet))
        fresh = list(filter(self._is_new, sentences))
        if len(fresh) == len(sentences) or line in self._spared:
            return line
        self.dropped = True
        return bullet + " ".join(fresh) if fresh else ""

    def _is_new(self, sentence: str) -> bool:
        statement = _Statement.of(sentence, self._condition)
        is_new = not (self._compares and statement.words and any(old.covers(statement) for old in self._said))
        self._said += [statement] if is_new else []
        return is_new

    def _once(self, block: str) -> str:
        if (key := f"{self._condition}\n{block}") in self._blocks and not self._spared.issuperset(
            block.splitlines()
        ):
            self.dropped = True
            return ""
        self._blocks.add(key)
        return block


def _leads_in(line: str) -> bool:
    return line.startswith("#") or line.rstrip("* ").endswith(":")


def _steps(text: str) -> list[str]:
    return re.findall(r"^\d+[.)] +(.+)", text, re.MULTILINE)
