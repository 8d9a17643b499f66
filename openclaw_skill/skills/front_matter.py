"""Changes to hand-written front matter. Only the entries that change are written anew."""

import io
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from openclaw_skill.errors import InputError


def with_changes(front: str, valid: str, changes: Mapping[tuple[str, ...], str | None]) -> str:
    """`valid` is the same front matter, line for line, as strict YAML.

    Each change is under the keys that lead to its value, and None removes the value.
    """
    yaml = YAML()
    yaml.preserve_quotes, yaml.allow_duplicate_keys, yaml.width = True, True, 1_000_000
    lines, valid_lines = io.StringIO(front).readlines(), io.StringIO(valid).readlines()
    try:
        spans = _spans(yaml.load(valid), lines)
        grouped: dict[range, dict[tuple[str, ...], str | None]] = {}
        for place, value in changes.items():
            grouped.setdefault(spans.get(place[0], spans[None]), {})[place] = value
        for span in sorted(grouped, key=lambda span: -span.start):
            entries = yaml.load("".join(valid_lines[span.start : span.stop])) or {}
            for place, value in grouped[span].items():
                _set(entries, place, value, yaml)
            yaml.dump(entries, text := io.StringIO())
            lines[span.start : span.stop] = [text.getvalue()] if entries else []
    except (YAMLError, ValueError) as error:
        raise InputError(f"cannot change this front matter: {' '.join(str(error).split())}") from None
    return "".join(lines)


def _spans(header: CommentedMap | None, lines: list[str]) -> dict[str | None, range]:
    """The lines of each entry, without the comments after it, and under None those where a new one goes."""
    if not header or header.fa.flow_style() or header.lc.col:  # its entries cannot be written one by one
        return {None: range(len(lines))}
    spans: dict[str | None, range] = {None: range(len(lines), len(lines))}
    starts = [header.lc.key(key)[0] for key in header]
    for key, start, stop in zip(header, starts, [*starts[1:], len(lines)], strict=True):
        last = max(n for n in range(start, stop) if lines[n].strip() and not lines[n].startswith("#"))
        spans[key] = range(start, last + 1)
    return spans


def _set(entries: Any, place: tuple[str, ...], value: str | None, yaml: YAML) -> None:
    *parents, key = place
    for parent in parents:
        entries[parent] = entries.get(parent) or {}
        entries = entries[parent]
    if value is None:
        entries.pop(key, None)
    elif isinstance(entries.get(key), bool | dict) or (value in ("true", "false") and _is_switch(place)):
        entries[key] = yaml.load(value)  # a skill holds it as text, but agents need its type
    elif value.isprintable():
        entries[key] = value
    else:  # only this style can escape every character
        entries[key] = DoubleQuotedScalarString(value)


def _is_switch(place: tuple[str, ...]) -> bool:
    return place[0] not in ("name", "description", "metadata")
