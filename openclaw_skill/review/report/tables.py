"""Records that have no view of their own, as plain tables of a bounded size."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from openclaw_skill.errors import InputError
from openclaw_skill.rollouts import Json, RunStore
from openclaw_skill.skills import Skill
from openclaw_skill.tasks.transcript import shorten

_INTERNAL = {"charge", "test", "evaluation", "measurement", "ablation", "audited"}
# The fields that tell our records from another method's of the same name.
_VIEWS = {
    "update": {"stage", "decision", "candidate"},
    "proposal": {"style", "outcome", "edits"},
    "meta": {"epoch", "memo"},
    "admission": {"stage", "passed"},
    "tree": {"layers", "path", "status"},
    "remedy": {"laid_to", "remedy", "kept"},
    "skillaudit": {"name", "used", "verdict"},
    "dropped": {"source", "request", "reason", "detail"},
    "flaw": {"kind", "skills", "detail"},
}
_TABLES, _ROWS, _COLUMNS, _SKILLS_IN_A_CELL, _CHARACTERS = 20, 200, 16, 8, 400


@dataclass(frozen=True)
class RecordTable:
    kind: str
    columns: list[str]
    rows: dict[str, list[list[str | Skill]]]  # the parts of each cell, by record id
    records: int
    fields: int


def viewed(store: RunStore, kind: str) -> dict[str, Json]:
    return {name: data for name, data in store.records(kind).items() if _has_view(kind, data)}


def plain_tables(store: RunStore) -> list[RecordTable]:
    return list(islice(_tables(store), _TABLES))


def _has_view(kind: str, data: Json) -> bool:
    return kind in _VIEWS and _VIEWS[kind] <= data.keys()


def _tables(store: RunStore) -> Iterator[RecordTable]:
    for kind in store.record_kinds():
        found: Mapping[str, Json] = {} if kind in _INTERNAL else store.records(kind)
        if records := [(name, data) for name, data in found.items() if not _has_view(kind, data)]:
            shown = records if len(records) <= _ROWS else records[: _ROWS // 2] + records[-_ROWS // 2 :]
            fields = list(dict.fromkeys(field for _, data in shown for field in data))
            columns = fields[:_COLUMNS]
            rows = {name: [_cell(store, data.get(column)) for column in columns] for name, data in shown}
            yield RecordTable(kind, columns, rows, len(records), len(fields))


def _cell(store: RunStore, value: object) -> list[str | Skill]:
    versions: list[Any] = value if isinstance(value, list) else [value]
    if 0 < len(versions) <= _SKILLS_IN_A_CELL and all(_is_hash(version) for version in versions):
        with suppress(InputError):
            return [store.skill(version) for version in versions]
    if value is None:
        return []
    if isinstance(value, float):
        return [f"{value:.6g}"]
    return [shorten(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), _CHARACTERS)]


def _is_hash(value: object) -> bool:
    return isinstance(value, str) and value.isascii() and value.isalnum()
