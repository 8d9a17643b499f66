"""Drafts a row's check from an accepted result. Each draft has yet to be proven."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename
from shlex import quote

from openclaw_skill.mining.expectations import Expectation, Grounds, added_lines, expect, tokens
from openclaw_skill.rollouts import Json

_CODE = re.compile(r"\.(?:py|[cm]?[jt]sx?|go|rs|java|kt|rb|php|c|cc|cpp|h|cs|swift|sh|sql|html|css)$")
_PROSE = re.compile(r"\.(?:md|rst|tex|eml)$")
_TEST_FILE = re.compile(r"test|spec|check")
_SAME_JSON = (
    "python3 -c 'import json, sys; wanted, given = (json.load(open(path)) for path in sys.argv[1:]);"
    ' sys.exit(wanted != given and "Expected " + json.dumps(wanted))\''
)
_NOTHING_ELSE = re.compile(r"\b(?:just|only|exactly|should have been)\b", re.IGNORECASE)
_EXPECTED = ".expected"
_WORDS_IN_AN_ANSWER = 4


@dataclass(frozen=True)
class Product:
    """What an attempt left: the files that it changed, as text, and its reply."""

    files: Mapping[str, str]
    deleted: Sequence[str]
    reply: str


@dataclass(frozen=True)
class Accepted:
    start: Mapping[str, str]
    result: Product
    rejected: Product | None
    grounds: Grounds
    commands: Sequence[str]  # that worked when they were run again
    tests: Sequence[str]  # those of them that may serve as the check

    @cached_property
    def delivered(self) -> list[str]:
        """The files that were asked for, without the agent's own scripts and notes."""
        said, files = f"{self.grounds.asked} {self.grounds.corrections}", self.result.files
        ran = "\n".join(self.commands)
        named = [path for path in files if path in self.start or basename(path) in said]
        return named or [path for path in files if not (_CODE.search(path) and path in ran)]

    @property
    def unnamed(self) -> list[str]:
        """Files whose names the agent chose, and the user did not mind. A task has to give those."""
        said = f"{self.grounds.asked} {self.grounds.corrections}"
        kept = self.rejected.files if self.rejected and self.rejected.files else self.result.files
        return [p for p in self.delivered if p in kept and p not in self.start and basename(p) not in said]


def drafts(work: Accepted) -> Iterator[Json]:
    """A row's columns for each possible check, the fairest to other good attempts first."""
    if not any(map(_TEST_FILE.search, work.result.files)):
        hidden = {path: text for path, text in work.start.items() if _TEST_FILE.search(path)}
        yield from ({"check": command, "check_files": hidden} for command in work.tests[-1:])
    if work.delivered or work.result.deleted:
        for strict in (False, True):
            yield from _file_check(work, strict)
    else:
        yield from _reply_checks(work)


def _file_check(work: Accepted, strict: bool) -> Iterator[Json]:
    """If `strict`, white space counts too, and so does all of a one-line change to code or prose."""
    lines = [_or_fail(f"test ! -e {quote(path)}", f"{path} should be gone") for path in work.result.deleted]
    hidden, telling = {}, bool(lines)
    for path in work.delivered:
        text, start = work.result.files[path], work.start.get(path, "")
        new, shown = added_lines(start, text), quote(f"./{path}" if path.startswith("-") else path)
        lines.append(_or_fail(f"test -f {shown}", f"There is no {path}"))
        is_free = _CODE.search(path) or _PROSE.search(path)  # good work may be laid out in many ways
        if work.grounds.determine(new) and (not is_free or (strict and "\n" not in new)):
            hidden[key := f"{_EXPECTED}/{path}"] = text
            compare = "diff" if strict else _SAME_JSON if path.endswith(".json") else "diff -bB"
            lines.append(f"{compare} {quote(key)} {shown} || exit 1")
        else:
            before = work.rejected.files.get(path, start) if work.rejected else None
            expected = expect(text, before or None, work.grounds, start)
            lines += _searches(expected, shown, path)
            telling |= expected.telling
    if work.rejected and work.rejected.files == work.result.files:  # so it was the reply that was corrected
        expected = expect(work.result.reply, work.rejected.reply, work.grounds)
        lines += _searches(expected, '"$ANSWER_FILE"', "The reply")
        telling |= expected.telling
    if hidden or (telling and not strict):
        yield {"check": "\n".join(lines), "check_files": hidden}


def _searches(expected: Expectation, file: str, name: str) -> list[str]:
    def search(text: str) -> str:
        return f"grep -q{'w' if text[0].isalnum() and text[-1].isalnum() else ''}F -- {quote(text)} {file}"

    wanted = [_or_fail(search(text), f"{name} lacks: {text}") for text in expected.wanted]
    return wanted + [_or_fail(f"! {search(text)}", f"{name} has: {text}") for text in expected.unwanted]


def _or_fail(command: str, message: str) -> str:
    return f"{command} || {{ echo {quote(message)}; exit 1; }}"


def _reply_checks(work: Accepted) -> Iterator[Json]:
    reply, grounds = work.result.reply, work.grounds
    dictated = len(reply) > 1 and reply in grounds.corrections
    if dictated and not _NOTHING_ELSE.search(grounds.corrections):
        yield {
            "regex": rf"(?<!\w[-./]){_alone(reply)}(?![-./]\w)"
        }  # nor as a part of a longer name or number
    # After tools, a short reply may be no more than "All done".
    has_content = not grounds.seen or bool(work.rejected and grounds.determine(reply))
    if (dictated or (has_content and len(reply.split()) <= _WORDS_IN_AN_ANSWER)) and not grounds.is_dated(
        reply
    ):
        yield {"answer": reply}
        yield {"regex": rf"\A\s*{_alone(reply)}\s*\Z"}  # for a correction of case or punctuation
    expected = expect(reply, work.rejected.reply if work.rejected else None, grounds)
    if expected.telling:
        wanted = "".join(f"(?=.*{_alone(text)})" for text in expected.wanted)
        yield {"regex": rf"(?s)\A{wanted}" + "".join(f"(?!.*{_alone(text)})" for text in expected.unwanted)}


def _alone(text: str) -> str:
    first, last = (r"\b" if end.isalnum() else "" for end in (text[0], text[-1]))
    return first + re.sub(r"\\([ -])", r"\1", re.escape(text)) + last


def required_calls(calls: Sequence[tuple[str, Json]], grounds: Grounds) -> list[Json]:
    """With the arguments that any good attempt would use: not free text, nor the agent's own choices."""
    given = f"{grounds.asked} {grounds.corrections} {grounds.seen}"
    known = set(tokens(given))

    def is_given(value: object) -> bool:
        text = str(value)
        return isinstance(value, str | int | float) and " " not in text and known.issuperset(tokens(text))

    kept = [{"name": name, "args": {k: v for k, v in args.items() if is_given(v)}} for name, args in calls]
    return [call for number, call in enumerate(kept) if call not in kept[:number]]
