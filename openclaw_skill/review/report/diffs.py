"""What changed between two versions of a skill, line by line."""

import difflib
import zlib
from collections.abc import Iterable, Iterator
from itertools import dropwhile

from openclaw_skill.skills import Skill

Line = tuple[str, str]  # a CSS class, and the text
_FILE_BYTES = 100_000
_CLASSES = {"+": "added", "-": "removed", " ": "same"}


def between(before: Skill | None, after: Skill | None) -> Iterator[Line]:
    old, new = _texts(before), _texts(after)
    for path in new | old:
        if old.get(path, []) != new.get(path, []):
            yield "place", path
            yield from _lines(difflib.unified_diff(old.get(path, []), new.get(path, []), n=2, lineterm=""))


def from_unified(diff: str) -> Iterator[Line]:
    return _lines(diff.split("\n"))


def _lines(unified: Iterable[str]) -> Iterator[Line]:
    for number, line in enumerate(dropwhile(lambda line: not line.startswith("@@"), unified)):
        if line[:1] in _CLASSES:
            yield _CLASSES[line[0]], line[1:]
        elif number:
            yield "place", "\N{MIDLINE HORIZONTAL ELLIPSIS}"


def _texts(skill: Skill | None) -> dict[str, list[str]]:
    if skill is None:
        return {}
    files = {path: _as_text(data) for path, data in skill.files.items()}
    texts = {"description": skill.description, "SKILL.md": skill.body, **files}
    return {path: text.splitlines() for path, text in texts.items()}


def _as_text(data: bytes) -> str:
    if b"\0" in data or len(data) > _FILE_BYTES:
        return f"({len(data):,} bytes, with the checksum {zlib.crc32(data):08x})"
    return data.decode(errors="replace")
