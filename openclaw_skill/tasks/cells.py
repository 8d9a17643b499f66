"""What the readers of task files give: rows of cells, and those cells as text or lists."""

import ast
import json
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from openclaw_skill.errors import InputError

Lines = list[tuple[int, list[str]]]

LIST_OF_TEXT = re.compile(r"""\[\s*["'].*["']\s*\]""", re.DOTALL)
_QUOTED = re.compile(r"""'(?>(?:[^'\\]++|\\.)*)'|"(?>(?:[^"\\]++|\\.)*)\"""")


@dataclass(frozen=True)
class Row:
    place: str  # for messages: the file and line
    cells: dict[str, Any]  # by `column_name`


class Uncalculated(str):
    """In place of a cell's text, why there is none. It matters only in a column that is read."""


class Numeral(str):
    """A number in a file that tells numbers from text, as it was written."""


@lru_cache(maxsize=1024)
def column_name(text: str) -> str:
    """Files that were joined have a byte-order mark before each header."""
    return re.sub(r"[\s_-]+", "_", text.removeprefix("\ufeff").strip().casefold())


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, [], {})


def as_text(value: object) -> str:
    """A list of texts is paragraphs, and any other structure is JSON."""
    if value is None or isinstance(value, str):
        return str(value or "")
    if isinstance(value, list) and all(type(part) is str for part in value):
        return "\n\n".join(value)
    return as_json(value)


def as_json(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(as_json, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_json(key)}: {as_json(item)}" for key, item in value.items()) + "}"
    return str(value) if isinstance(value, Numeral) else json.dumps(value, ensure_ascii=False)


def unpacked(value: object) -> Any:
    """The list or object in a table's cell, as JSON, Python or NumPy writes it. Else the value itself."""
    if not isinstance(value, str) or (cell := value.strip())[:1] + cell[-1:] not in ("[]", "{}"):
        return value
    with suppress(InputError):
        return parse_json(cell, "")
    with suppress(ValueError, SyntaxError, TypeError, MemoryError), warnings.catch_warnings(action="ignore"):
        # NumPy leaves out the commas, and Python would join such texts into one.
        if LIST_OF_TEXT.fullmatch(cell) and set(_QUOTED.sub("", cell[1:-1])) <= set(", \n"):
            return [ast.literal_eval(item) for item in _QUOTED.findall(cell)]
        return _decode(json.dumps(ast.literal_eval(cell)))
    return value


def parse_json(text: str, place: str) -> Any:
    try:
        return _decode(text)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        raise InputError(f"{place} is not valid JSON: {error.msg} ({line}column {error.colno})") from None
    except RecursionError:
        raise InputError(f"{place} is nested too deeply") from None
    except InputError as error:
        raise InputError(f"{place} {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    for key, value in pairs if len(found) < len(pairs) else ():
        if value != found[key]:
            raise InputError(f"gives two different values for {key!r}")
    return found


_decode = json.JSONDecoder(
    parse_float=Numeral, parse_int=Numeral, parse_constant=Numeral, object_pairs_hook=_without_repeats
).decode
