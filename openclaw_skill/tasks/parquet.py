"""The rows of a Parquet file, with the values that the same rows would have in JSON."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.cells import Numeral, Row, Uncalculated, column_name


def parquet_rows(path: Path, check_size: Callable[[int], None]) -> list[Row]:
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
            check_size(sum(group.total_byte_size for group in groups))
            table = file.read()
        classes = _class_names(table.schema.metadata or {})
        columns = {
            column_name(name): _cells(name, table[name], classes.get(name, []))
            for name in table.column_names
            if not name.startswith("__index_level_")  # pandas' own row numbers
        }
    except (pyarrow.ArrowException, KeyError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {' '.join(str(error).split())}") from None
    rows = enumerate(zip(*columns.values(), strict=True), 1)
    return [Row(f"{path} row {number}", dict(zip(columns, cells, strict=True))) for number, cells in rows]


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Hugging Face stores a class as a number, and the names of the classes beside the table."""
    with suppress(KeyError, ValueError, TypeError, AttributeError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {
            name: feature["names"]
            for name, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    return {}


def _cells(name: str, column: Any, classes: list[str]) -> list[object]:
    if classes:  # -1 stands for a label that is withheld
        return [classes[at] if at in range(len(classes)) else None for at in column.to_pylist()]
    if pyarrow.types.is_float32(column.type):  # or 0.1 would be read as 0.10000000149
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    try:
        return list(map(_plain, column.to_pylist()))
    except UnicodeDecodeError:
        return [Uncalculated(f"its column {name} holds binary data, not text")] * len(column)


def _plain(value: object) -> object:
    match value:
        case None | str() | bool():
            return value
        case float() if math.isnan(value):
            return None
        case int() | float():
            return Numeral(repr(value).removesuffix(".0"))
        case bytes():
            return value.decode()
        case [(str(), _), *_] if isinstance(value, list) and isinstance(value[0], tuple):  # a map
            return _plain(dict(value))
        case list():
            return list(map(_plain, value))
        case dict():
            return {key: _plain(item) for key, item in value.items()}
    return str(value).removesuffix(" 00:00:00")
