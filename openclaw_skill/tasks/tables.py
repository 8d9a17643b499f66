"""Rows of a JSONL, JSON, CSV, xlsx or Parquet file, as people save them. Every value stays text, as typed."""

import csv
import io
import threading
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.cells import Lines, Row, Uncalculated, column_name, parse_json

__all__ = ["SPLIT_NAMES", "SUFFIXES", "Row", "Uncalculated", "column_name", "read_rows"]

MAX_FILE_BYTES = 1_000_000_000
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "selection": "val",
    "test": "test",
}
_csv_limit = threading.Lock()
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 30  # rows of titles and notes that may stand above the header


@dataclass(frozen=True)
class _Header:
    words: Collection[str]
    answer_words: Collection[str]

    def likeness(self, cells: Iterable[str]) -> int:
        """A title or a note may hold a word such as "Instruction", but seldom "Answer" beside it."""
        names = set(map(column_name, cells))
        return 0 if names.isdisjoint(self.words) else 1 if names.isdisjoint(self.answer_words) else 2


def read_rows(path: Path, header_words: Collection[str], answer_words: Collection[str] = ()) -> list[Row]:
    """A table's header is its first row with one of `header_words`, if possible with an answer's too."""
    header = _Header(header_words, answer_words)
    suffix = path.suffix.lower()
    try:
        if suffix not in SUFFIXES:
            raise InputError(f"{path}: a task file ends in one of {', '.join(SUFFIXES)}")
        _check_size(path, path.stat().st_size)
        if suffix == ".xlsx":
            return _workbook_rows(path, header)
        if suffix == ".parquet":
            from openclaw_skill.tasks.parquet import parquet_rows  # pyarrow is slow to import

            return parquet_rows(path, partial(_check_size, path))
        text = path.read_text(encoding="utf-8-sig")
        if suffix in (".csv", ".tsv"):
            with _cells_up_to(len(text)):
                return _csv_rows(path, text, header)
        return list(_json_rows(path, text) if suffix == ".json" else _jsonl_rows(path, text))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8 (in Excel, 'CSV UTF-8')") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path} holds {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")


def _object_row(item: object, place: str, **defaults: str) -> Row:
    if not isinstance(item, dict):
        raise InputError(f"{place} is not an object with a task's fields")
    return Row(place, defaults | {column_name(key): value for key, value in item.items()})


def _jsonl_rows(path: Path, text: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):  # splitlines would also cut at U+2028
        if (line := line.removeprefix("\ufeff")).strip():
            yield _object_row(parse_json(line, place := f"{path} line {number}"), place)


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    """A list of tasks, or an object of splits, of tasks by id, or with one list of tasks."""
    data = parse_json(text, str(path))
    lists: dict[str, Any] = {"": data}
    if isinstance(data, dict):
        if all(isinstance(item, dict) for item in data.values()):
            yield from (_object_row(item, f"{path} item {key}", id=key) for key, item in data.items())
            return
        lists = {k: v for k, v in data.items() if _lists_tasks(column_name(k), v)}
    are_splits = all(column_name(key) in SPLIT_NAMES for key in lists)
    if not isinstance(data, dict | list) or not lists or not (are_splits or len(lists) == 1):
        raise InputError(f"{path} must hold one list of tasks, or lists named train, val and test")
    for key, items in lists.items():
        for number, item in enumerate(items, 1):
            place = f"{path} {key or 'item'} {number}"
            for task in _questions_in(item):
                yield _object_row(task, place, split=key if are_splits else "")


def _questions_in(item: object) -> Iterator[object]:
    """SQuAD's own files hold articles, then paragraphs, then questions."""
    match item:
        case {"paragraphs": [{"qas": _}, *_] as paragraphs}:
            for paragraph in paragraphs:
                yield from _questions_in(paragraph)
        case {"context": context, "qas": list(questions)}:
            yield from ({"context": context, **one} if isinstance(one, dict) else one for one in questions)
        case _:
            yield item


def _lists_tasks(key: str, value: object) -> bool:
    if not isinstance(value, list) or key == "subtasks":
        return False
    return key in SPLIT_NAMES or any(isinstance(item, dict) for item in value)


@contextmanager
def _cells_up_to(characters: int) -> Iterator[None]:
    """The csv module has one limit for all its readers, so it is put back."""
    with _csv_limit:
        before = csv.field_size_limit(max(characters, csv.field_size_limit()))
        try:
            yield
        finally:
            csv.field_size_limit(before)


def _csv_rows(path: Path, text: str, header: _Header) -> list[Row]:
    top = text.lstrip().split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]

    def header_width(delimiter: str) -> tuple[int, int]:
        rows = list(csv.reader(top, delimiter=delimiter, skipinitialspace=True))
        best = max(rows, key=header.likeness, default=[])
        return header.likeness(best), len(best)

    delimiter = max(_DELIMITERS, key=header_width)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    lines: Lines = []
    try:
        lines.extend((reader.line_num, cells) for cells in reader)
    except csv.Error as error:
        line = lines[-1][0] + 1 if lines else 1
        raise InputError(f"{path} line {line} has a stray or unclosed quote: {error}") from None
    return _table_rows(f"{path} line", lines, header)


def _table_rows(place: str, lines: Lines, wanted: _Header) -> list[Row]:
    lines = [(number, cells) for number, cells in lines if "".join(cells).strip()]
    if not lines:
        return []
    top = range(min(len(lines), _HEADER_WITHIN))
    start = max(top, key=lambda index: wanted.likeness(lines[index][1]))
    header = [column_name(cell) for cell in lines[start][1]]
    columns = {name: index for index, name in enumerate(header) if name}
    for index, name in enumerate(header):
        if name and columns[name] != index:
            raise InputError(f"{place} {lines[start][0]} has two columns named {name!r}")
    width, body = max(columns.values(), default=-1) + 1, lines[start + 1 :]
    # Where rows end in an empty cell, an unquoted comma pushes nothing but that cell over the edge.
    ends_empty = any(len(cells) == width and not cells[-1] for _, cells in body)
    rows = []
    for number, cells in body:
        if len(cells) > width and ("".join(cells[width:]).strip() or (ends_empty and cells[width - 1])):
            raise InputError(
                f"{place} {number} has more cells than the header: "
                "name every column, and in a CSV file quote text that holds the separator"
            )
        cells += [""] * (width - len(cells))
        if not all(column_name(cells[index]) == name for name, index in columns.items()):
            rows.append(Row(f"{place} {number}", {name: cells[index] for name, index in columns.items()}))
    return rows


def _workbook_rows(path: Path, header: _Header) -> list[Row]:
    """The one sheet with tasks, or sheets named after the splits."""
    from openclaw_skill.tasks.workbook import sheet_lines  # openpyxl is slow to import

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(entry.file_size for entry in archive.infolist()))
        sheets = sheet_lines(path)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"{path} is not an xlsx workbook: {' '.join(str(error).split())}") from None
    likeness = {
        title: max((header.likeness(cells) for _, cells in lines[:_HEADER_WITHIN]), default=0)
        for title, lines in sheets.items()
    }
    best = max(likeness.values(), default=0)
    titles = [title for title in sheets if likeness[title] == best] if best else list(sheets)[:1]
    if all(column_name(title) in SPLIT_NAMES for title in titles):  # also a split whose header is misspelt
        titles = [title for title, lines in sheets.items() if lines and column_name(title) in SPLIT_NAMES]
    elif len(titles) > 1:
        raise InputError(f"{path} has tasks on sheets {', '.join(titles)}: keep one, or name them by split")
    rows = []
    for title in titles:
        for row in _table_rows(f"{path} sheet {title} row", sheets[title], header):
            if len(titles) > 1 and not row.cells.get("split"):
                row.cells["split"] = title
            rows.append(row)
    return rows
