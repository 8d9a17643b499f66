"""Texts are edited with plain line ends, and written back with the ones that their author used."""

import difflib
import io
import re
from collections import Counter

_LINE_END = re.compile(r"\r\n|\r|\n")


def plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def with_line_ends_of(original: str, text: str) -> str:
    """Each line that `original` also has ends as it did there, and new lines end as most of them do."""
    ends = Counter(_LINE_END.findall(original))
    usual = max(ends, key=ends.__getitem__, default="\n")
    if len(ends) < 2:
        return text.replace("\n", usual)
    old, new = (io.StringIO(side, newline="").readlines() for side in (original, text))
    lines = [line.replace("\n", usual) for line in new]
    matcher = difflib.SequenceMatcher(None, list(map(plain_line_ends, old)), new)
    for old_start, new_start, size in matcher.get_matching_blocks():
        lines[new_start : new_start + size] = old[old_start : old_start + size]
    mixed = "".join(lines)
    # A line that ends in CR and an empty one that ends in LF would read back as one.
    return mixed if plain_line_ends(mixed) == text else text.replace("\n", usual)
