"""Marks: short hashes by which a skill remembers the tasks that shaped it.

Published skills store them, so what goes into one must never change, nor depend on Python's version.
"""

import dataclasses
import functools
import hashlib
import inspect
import json
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from enum import Enum
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType

from openclaw_skill.tasks.task import Task

_LENGTH = 12
_DEPTH = 6  # how far into an environment its settings are looked for


def task_mark(task: Task) -> str:
    """A hash of what the agent is given, whatever the task's id, check, case and white space."""
    texts = [task.prompt, task.setup, *(turn.prompt for turn in task.turns[1:])]
    files = sorted((path, _file_text(content)) for path, content in task.files.items())
    given: list[object] = [list(map(folded, texts)), files, list(task.pictures)]
    if task.conversation:
        given += [list(map(folded, conversation_texts(task))), settings_of(task.interrupts)]
    mark = _hash(given)
    return mark + _hash(settings_of(task.environment)) if task.environment else mark


def conversation_texts(task: Task) -> list[str]:
    """The words of its history and of its simulated user."""
    calls = [call for message in task.history for call in getattr(message, "tool_calls", ())]
    made = [f"{call['name']} {json.dumps(call['args'], sort_keys=True, default=str)}" for call in calls]
    user = [task.user.goal, *task.user.known] if task.user else []
    return [*(message.text for message in task.history), *made, *user]


def without_environment(mark: str) -> str:
    return mark[:_LENGTH]


def among_seen(marks: Sequence[str], seen: Set[str]) -> list[bool]:
    """An environment counts only where nothing else tells two tasks of the set apart."""
    seen_texts = set(map(without_environment, seen))
    variants = Counter(map(without_environment, set(marks)))
    alone = {text for text, count in variants.items() if count == 1} & seen_texts
    return [mark in seen or without_environment(mark) in alone for mark in marks]


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def settings_of(value: object, depth: int = _DEPTH) -> object:
    """The names and plain data that an environment or a verifier was made from, without its code."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, PurePath):
        return value.parts[-2:]  # the rest differs between machines
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, type | ModuleType):
        return value.__name__
    if not depth:
        return None
    if isinstance(value, Mapping | Set):
        items = value.items() if isinstance(value, Mapping) else value
        return sorted((settings_of(item, depth - 1) for item in items), key=json.dumps)
    parts = value if isinstance(value, list | tuple) else _parts(value)
    return [settings_of(part, depth - 1) for part in parts]


def _parts(value: object) -> list[object]:
    if (identity := getattr(value, "identity", None)) is not None:
        return [identity]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__name__, value.__self__]
    if isinstance(value, FunctionType) and isinstance(inner := inspect.unwrap(value), FunctionType):
        closure = [cell.cell_contents for cell in inner.__closure__ or ()]
        return [inner.__name__, *(inner.__defaults__ or ()), inner.__kwdefaults__, *closure]
    if dataclasses.is_dataclass(value):
        return [type(value), *(getattr(value, f.name) for f in dataclasses.fields(value) if f.compare)]
    return [type(value), *(part for _, part in sorted(getattr(value, "__dict__", {}).items()))]


def _file_text(content: str | bytes) -> str:
    try:
        return folded(content if isinstance(content, str) else content.decode())
    except UnicodeDecodeError as error:
        return hashlib.sha256(error.object).hexdigest()


def _hash(data: object) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:_LENGTH]
