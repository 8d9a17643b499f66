"""The `*** Begin Patch` format: parsing it, and applying an update to a text."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from langchain_core.tools import ToolException

_HEADER = re.compile(r"\*\*\* (Add|Delete|Update) File: *(\S.*)")
# Models get white space wrong, so a match that ignores it is taken when there is no exact one.
_READINGS: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip)


@dataclass
class Hunk:
    anchors: list[str] = field(default_factory=list)  # lines that come before it, from its @@ headers
    lines: list[str] = field(default_factory=list)  # each starts with a space, - or +
    at_end: bool = False


@dataclass
class FileChange:
    kind: str  # Add, Delete or Update
    path: str
    move_to: str | None = None
    content: str = ""
    hunks: list[Hunk] = field(default_factory=list)


def parse(patch: str) -> list[FileChange]:
    lines = re.split(r"\r?\n", patch.strip())
    if lines[0].strip() != "*** Begin Patch" or lines[-1].strip() != "*** End Patch":
        raise ToolException("A patch starts with the line *** Begin Patch and ends with *** End Patch")
    sections: list[tuple[FileChange, list[str]]] = []
    for line in lines[1:-1]:
        if header := _HEADER.fullmatch(line.rstrip()):
            sections.append((FileChange(header[1], header[2]), []))
        elif sections:
            sections[-1][1].append(line)
        elif line.strip():
            raise ToolException(f"Expected *** Add File:, *** Update File: or *** Delete File:, not {line!r}")
    if not sections:
        raise ToolException("The patch changes nothing")
    for change, body in sections:
        while body and not body[-1]:
            body.pop()
        if change.kind == "Update":
            _parse_update(change, body)
        elif change.kind == "Delete" and body:
            raise ToolException(f"{change.path}: nothing may follow *** Delete File:")
        elif bad := [line for line in body if line[:1] not in ("+", "")]:
            raise ToolException(f"{change.path}: each line of a new file starts with +, unlike {bad[0]!r}")
        else:
            change.content = "".join(f"{line[1:]}\n" for line in body)
    return [change for change, _ in sections]


def _parse_update(change: FileChange, body: list[str]) -> None:
    if body and body[0].startswith("*** Move to:"):
        change.move_to = body.pop(0).removeprefix("*** Move to:").strip()
    hunks = [Hunk()]
    for line in body:
        if line.startswith("@@"):
            if hunks[-1].lines:
                hunks.append(Hunk())
            if anchor := re.sub(r"^@@( -[\d,]+ \+[\d,]+ @@)?", "", line).removeprefix(" "):
                hunks[-1].anchors.append(anchor)
        elif line.rstrip() == "*** End of File":
            hunks[-1].at_end = True
        elif line[:1] in ("", " ", "-", "+"):
            hunks[-1].lines.append(line or " ")
        else:
            raise ToolException(f"{change.path}: each line starts with a space, - or +, unlike {line!r}")
    change.hunks = [hunk for hunk in hunks if hunk.lines]
    if not change.hunks and not change.move_to:
        raise ToolException(f"{change.path}: the update is empty")


def update(text: str, change: FileChange) -> str:
    """Apply the hunks in order. Lines that they do not change keep their bytes, line endings included."""
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    unfinished = text != mark and not text.endswith("\n")
    lines = re.findall(r"[^\n]*\n", text.removeprefix(mark) + (newline if unfinished else ""))
    bare = [line.removesuffix("\n").removesuffix("\r") for line in lines]
    result: list[str] = []
    done = 0
    for hunk in change.hunks:
        old = [line[1:] for line in hunk.lines if line[0] != "+"]
        start = done
        for anchor in hunk.anchors:
            # The anchor is often repeated as the hunk's first line.
            repeated = bool(old) and old[0].strip() == anchor.strip()
            start = _find(bare, [anchor], start, change.path) + (0 if repeated else 1)
        if hunk.at_end or not (old or hunk.anchors):
            start = max(start, len(lines) - len(old))
        start = _find(bare, old, start, change.path)
        result += lines[done:start]
        done = start
        for line in hunk.lines:
            if line[0] != "-":
                result.append(line[1:] + newline if line[0] == "+" else lines[done])
            if line[0] != "+":
                done += 1
    updated = "".join(result + lines[done:])
    return mark + (re.sub(r"\r?\n\Z", "", updated) if unfinished else updated)


def _find(lines: list[str], wanted: list[str], start: int, path: str) -> int:
    if not wanted:
        return start
    for reading in _READINGS:
        # As one string, so that the search takes linear time even in a file of identical lines.
        have, want = (
            "\n" + "".join(f"{reading(line)}\n" for line in part) for part in (lines[start:], wanted)
        )
        if (position := have.find(want)) >= 0:
            return start + have.count("\n", 0, position)
    raise ToolException(
        f"{path}: these lines are not in the file, or are out of order:\n" + "\n".join(wanted)
    )
