"""How a value differs from an expected part of it."""

import json
from collections.abc import Iterator, Mapping
from math import isclose

from openclaw_skill.tasks.transcript import shorten

_SHOWN_CHARACTERS = 300


def differences(expected: object, found: object, path: str) -> Iterator[str]:
    """A mapping may have more keys than expected, unless it is expected to be empty. A list may not."""
    if isinstance(expected, Mapping) and isinstance(found, Mapping) and expected:
        by_text = {str(key): value for key, value in found.items()}  # JSON's keys are all text
        for key, value in expected.items():
            inner = f"{path}.{key}".lstrip(".")
            if str(key) in by_text:
                yield from differences(value, by_text[str(key)], inner)
            elif value is not None:
                yield f"{inner} is missing, and should be {shown(value)}"
    elif (
        isinstance(expected, list | tuple) and isinstance(found, list | tuple) and len(expected) == len(found)
    ):
        for number, (wanted, item) in enumerate(zip(expected, found, strict=True)):
            yield from differences(wanted, item, f"{path}[{number}]")
    elif not _same(expected, found):
        yield f"{path or 'it'} is {shown(found)}, and should be {shown(expected)}"


def shown(value: object) -> str:
    return shorten(json.dumps(value, ensure_ascii=False, default=str), _SHOWN_CHARACTERS)


def _same(expected: object, found: object) -> bool:
    if isinstance(expected, bool) != isinstance(found, bool):
        return False
    if isinstance(expected, int | float) and isinstance(found, float):
        return isclose(expected, found, rel_tol=1e-12)
    return expected == found
