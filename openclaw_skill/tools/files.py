"""`read`, `write`, `edit` and `ls`."""

from itertools import pairwise
from shlex import quote
from typing import Any

from langchain_core.tools import ToolException
from pydantic import Field, model_validator

from openclaw_skill.tools.base import MAX_CHARACTERS, Arguments, ToolUse, Workbench, short

MAX_LINES = 2000


class Read(ToolUse):
    """Read a text file."""

    name = "read"
    path: str
    offset: int = Field(1, ge=0, description="First line, from 1")
    limit: int = Field(MAX_LINES, ge=1, description="Number of lines")

    async def run(self, bench: Workbench) -> str:
        text = await bench.load(await bench.locate(self.path, reading=True))
        if "\0" in text[:8192]:
            raise ToolException(f"{self.path} is not a text file; use exec to look into it")
        return excerpt(text, self.offset, self.limit, "offset")


def excerpt(text: str, first: int, count: int, argument: str) -> str:
    """Lines of a text, with a note on how to go on if there are more."""
    if not text:
        return "(empty file)"
    lines = text.removeprefix("\ufeff").removesuffix("\n").split("\n")
    start = max(first, 1) - 1
    if start >= len(lines):
        raise ToolException(f"There is no line {first}: the last is {len(lines)}")
    shown = "\n".join(lines[start : start + min(count, MAX_LINES)])
    if len(shown) > MAX_CHARACTERS:
        whole, newline, _ = shown[:MAX_CHARACTERS].rpartition("\n")
        shown = whole if newline else f"{shown[:MAX_CHARACTERS]} [line cut; use exec for the rest]"
    end = start + shown.count("\n") + 1
    if end < len(lines):
        return f"{shown}\n[Lines {start + 1}-{end} of {len(lines)}. Use {argument}={end + 1} for more.]"
    return f"{shown}\n" if text.endswith("\n") else shown


class Write(ToolUse):
    """Create or replace a file."""

    name = "write"
    path: str
    content: str

    async def run(self, bench: Workbench) -> str:
        real = await bench.locate(self.path)
        await bench.save(real, self.content)
        return f"Wrote {short(real)}"


class Replacement(Arguments):
    old_text: str = Field(min_length=1)
    new_text: str


class EditFile(ToolUse):
    """Replace text in a file. Each oldText must occur exactly once."""

    name = "edit"
    path: str
    edits: list[Replacement] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _single(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        """OpenClaw also takes one replacement at the top level."""
        if "oldText" in arguments and not arguments.get("edits"):
            return {**arguments, "edits": [arguments]}
        return arguments

    async def run(self, bench: Workbench) -> str:
        real = await bench.locate(self.path)
        await bench.save(real, replace(await bench.load(real), self.edits))
        return f"Edited {short(real)}"


def replace(text: str, edits: list[Replacement]) -> str:
    """Apply all the edits or none. Each is matched against the original text."""
    windows = "\r\n" in text and text.count("\r\n") == text.count("\n")
    spans = []
    for number, edit in enumerate(edits, 1):
        old, new = edit.old_text, edit.new_text
        if windows:
            old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
        which = f"oldText of edit {number}" if len(edits) > 1 else "oldText"
        if (start := text.find(old)) < 0:
            raise ToolException(f"{which} is not in the file; it must match exactly, spaces included")
        if text.find(old, start + 1) >= 0:
            raise ToolException(f"{which} occurs more than once; include more of the text around it")
        spans.append((start, start + len(old), new))
    spans.sort()
    if any(end > start for (_, end, _), (start, _, _) in pairwise(spans)):
        raise ToolException("Two edits overlap; join them into one")
    for start, end, new in reversed(spans):
        text = text[:start] + new + text[end:]
    return text


class List(ToolUse):
    """List a folder. Names of folders end in a slash."""

    name = "ls"
    path: str = "."
    limit: int = Field(500, ge=1)
    after: str = Field("", description="List only names after this one")

    async def run(self, bench: Workbench) -> str:
        folder = quote(await bench.locate(self.path, reading=True))
        listing = await bench.shell(
            f"[ -d {folder} ] || {{ echo {quote(self.path)}: No such folder >&2; exit 1; }}; "
            rf"find {folder} -mindepth 1 -maxdepth 1 \( -type d -printf '%f/\0' -o -printf '%f\0' \)"
        )
        names = sorted(name for name in listing.split("\0") if name > self.after)
        shown = names[: min(self.limit, MAX_LINES)]
        if len(shown) < len(names):
            shown.append(f"[{len(names) - len(shown)} more. Use after={shown[-1]!r} for them.]")
        return "\n".join(shown) or "(empty folder)"
