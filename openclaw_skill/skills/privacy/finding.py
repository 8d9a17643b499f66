"""A stretch of text that must not be published."""

from typing import NamedTuple


class Finding(NamedTuple):
    start: int
    end: int
    label: str  # what its placeholder says
