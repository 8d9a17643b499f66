"""From one row of a task file to a `Task`."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.command import Command
from openclaw_skill.tasks.rubric import Rubric
from openclaw_skill.tasks.score import Verifier
from openclaw_skill.tasks.tables import SPLIT_NAMES, Row, Uncalculated, column_name, parse_json
from openclaw_skill.tasks.task import Subtask, Task
from openclaw_skill.tasks.verifiers import Number, Regex, choice, exact_match, expected_number, token_f1

VERIFIERS: dict[str, Verifier] = {"exact": exact_match, "f1": token_f1, "number": Number(), "choice": choice}
_DEFAULT_NAMES = {"question": ("question", "prompt"), "answer": ("answers", "answer")}
_OWN_CHECKS = ("check", "regex", "rubric")
_CONTENT = ("question", "answer", "context")
_LABELS = ("id", "family", "split")
_FIELDS = (*_CONTENT, *_LABELS, "files", "setup", "subtasks", "verifier", *_OWN_CHECKS, "check_files")
_LIST_OF_TEXT = re.compile(r"""\[\s*["'].*["']\s*\]""", re.DOTALL)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")


class Columns:
    """The names that a file uses for `question`, `answer`, `context`, `id` and so on."""

    def __init__(self, renamed: Mapping[str, str]) -> None:
        if unknown := [field for field in renamed if field not in _FIELDS]:
            raise InputError(f"the keys of `columns` are among {', '.join(_FIELDS)}, not {unknown[0]!r}")
        self._renamed = renamed
        # An answer column that is called `regex`, say, is not also the task's check.
        taken = {column_name(name) for field, name in renamed.items() if field in _CONTENT}
        self._names = {
            field: [n for n in _DEFAULT_NAMES.get(field, [field]) if field in _LABELS or n not in taken]
            for field in _FIELDS
        } | {field: [column_name(name)] for field, name in renamed.items()}
        self._fields = [(name, field) for field, names in self._names.items() for name in reversed(names)]

    def names(self, field: str) -> list[str]:
        return self._names[field]

    def values(self, row: Row) -> dict[str, Any]:
        """The cells that are not blank, by our names."""
        for field in self._renamed:
            self.require(row, field)
        found = {}
        for name, field in self._fields:
            if (value := row.cells.get(name)) is None:
                continue
            if isinstance(value, Uncalculated):
                raise InputError(value)
            if value.strip() if isinstance(value, str) else value != []:
                found[field] = value
        return found

    def require(self, row: Row, field: str) -> None:
        if row.cells.keys().isdisjoint(self._names[field]):
            raise InputError(
                f"there is no {self._renamed.get(field, field)!r} column, only "
                f"{', '.join(name for name in row.cells if name != 'split')}"
                + f": name it with --{field}-column"
                * (field in (*_CONTENT, "id"))
            )

    def split(self, row: Row) -> str:
        label = column_name(str(row.cells.get(self._names["split"][0]) or ""))
        if label and label not in SPLIT_NAMES:
            raise InputError(f"{row.place}: its split is {label!r}, not train, val or test")
        return SPLIT_NAMES.get(label, "")


def task_from_row(row: Row, columns: Columns, verifier: Verifier | None, default_id: str) -> Task:
    try:
        cells = columns.values(row)

        def text(field: str) -> str:
            value = cells.get(field, "")
            return value.strip() if isinstance(value, str) else _text(value)

        verifier = _own_check(cells) or verifier or named_verifier(text("verifier") or "exact")
        question, answer = text("question"), cells.get("answer")
        answers = accepted_answers(answer.strip() if isinstance(answer, str) else answer)
        if not question or (not answers and verifier in VERIFIERS.values()):
            lacking = "answer" if question else "question"
            columns.require(row, lacking)
            raise InputError(f"its {lacking} is empty")
        if isinstance(verifier, Number):
            for expected in answers:
                if expected_number(expected) is None:
                    raise InputError(f"its answer {expected!r} is not a number")
        return Task(
            f"{text('context')}\n\nQuestion: {question}" if cells.get("context") else question,
            answers,
            id=text("id") or default_id,
            verifier=verifier,
            family=text("family"),
            files=_files(cells.get("files"), "files"),
            setup=text("setup"),
            subtasks=tuple(map(_subtask, _nested(cells.get("subtasks"), list, "subtasks"))),
        )
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from None
    except RecursionError:
        raise InputError(f"{row.place} is nested too deeply") from None


def named_verifier(name: str) -> Verifier:
    if name.lower() not in VERIFIERS:
        raise InputError(f"unknown verifier {name!r}: choose from {', '.join(VERIFIERS)}")
    return VERIFIERS[name.lower()]


def _text(value: object) -> str:
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        return "\n\n".join(value)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def accepted_answers(value: Any) -> list[str]:
    """From one answer, a list of them, or such a list written in a table's cell."""
    if isinstance(value, dict) and "text" in value:  # SQuAD's layout
        return accepted_answers(value["text"])
    if isinstance(value, list):
        return [answer for item in value for answer in accepted_answers(item)]
    if isinstance(value, str) and _LIST_OF_TEXT.fullmatch(value):
        return [*accepted_answers(_listed(value)), value]  # it may also be the answer itself
    return [text] if (text := _text(value)).strip() else []


def _listed(cell: str) -> list[Any]:
    """JSON, a Python list, or a NumPy array as pandas writes it, with no commas."""
    with suppress(InputError):
        return parse_json(cell, "")
    if set(_QUOTED.sub("", cell[1:-1])) <= set(", \n"):
        with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            return [ast.literal_eval(item) for item in _QUOTED.findall(cell)]
    return []


def _nested(value: Any, kind: type, field: str) -> Any:
    """A list or mapping, which a table's cell holds as JSON."""
    value = parse_json(value, f"its {field} cell") if isinstance(value, str) and value else value or kind()
    if not isinstance(value, kind):
        raise InputError(f"its {field} must be a JSON {'list' if kind is list else 'object'}")
    return value


def _files(value: Any, field: str) -> dict[str, str]:
    files: dict[str, Any] = _nested(value, dict, field)
    for path, content in files.items():
        if not isinstance(content, str):
            raise InputError(f"the content of its file {path} must be text")
    return files


def _own_check(cells: Mapping[str, Any]) -> Verifier | None:
    given = [name for name in _OWN_CHECKS if cells.get(name) and _text(cells[name]).strip()]
    if len(given) > 1:
        raise InputError(f"it has both {given[0]} and {given[1]}: keep one")
    match given:
        case ["check"]:
            return Command(_text(cells["check"]), _files(cells.get("check_files"), "check_files"))
        case ["regex"]:
            return Regex(_text(cells["regex"]))
        case ["rubric"]:
            criteria = cells["rubric"]
            if isinstance(criteria, str) and _LIST_OF_TEXT.fullmatch(criteria.strip()):
                criteria = _nested(criteria, list, "rubric")
            return Rubric(tuple(map(_text, criteria)) if isinstance(criteria, list) else _text(criteria))
    return None


def _subtask(item: object) -> Subtask:
    cells = item if isinstance(item, dict) else {"prompt": item}
    if not (prompt := _text(cells.get("prompt")).strip()):
        raise InputError("one of its subtasks has no prompt")
    return Subtask(prompt, _own_check(cells), _text(cells.get("name")))
