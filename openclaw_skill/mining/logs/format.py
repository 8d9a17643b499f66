"""What each program's reader provides."""

from collections.abc import Callable
from dataclasses import dataclass

from openclaw_skill.mining.conversation import Minutes
from openclaw_skill.rollouts import Json


class UnknownRecord(Exception):
    """The record is of a type that the reader has never met."""


class NewerLog(Exception):
    """The rest of the log is in a later format than the reader knows."""


@dataclass(frozen=True)
class LogFormat:
    program: str
    recognises: Callable[[Json], bool]  # one of a log's first records
    read: Callable[[Json, Minutes], None]


def refuse_newer(version: object, newest: int) -> None:
    major = str(version).partition(".")[0]
    if major.isdecimal() and int(major) > newest:
        raise NewerLog
