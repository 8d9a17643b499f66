"""From one row of a task file to a `Task`."""

import ast
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.command import Command
from openclaw_skill.tasks.rubric import Rubric
from openclaw_skill.tasks.score import Verifier
from openclaw_skill.tasks.tables import Row, column_name, parse_json
from openclaw_skill.tasks.task import Subtask, Task
from openclaw_skill.tasks.verifiers import Number, Regex, choice, exact_match, last_number, token_f1

VERIFIERS: dict[str, Verifier] = {"exact": exact_match, "f1": token_f1, "number": Number(), "choice": choice}
_DEFAULT_NAMES = {"question": ("question", "prompt"), "answer": ("answers", "answer")}
_OWN_CHECKS = ("check", "regex", "rubric")
_LIST_OF_TEXT = re.compile(r"""\[\s*["'].*["']\s*\]""", re.DOTALL)


@dataclass(frozen=True)
class Columns:
    """The names that a file uses for `question`, `answer`, `context`, `id` and so on."""

    renamed: Mapping[str, str]

    def names(self, field: str) -> tuple[str, ...]:
        if field in self.renamed:
            return (column_name(self.renamed[field]),)
        return _DEFAULT_NAMES.get(field, (field,))

    def value(self, row: Row, field: str, *, required: bool = False) -> Any:
        for name in self.names(field):
            value = row.cells.get(name)
            if (value := value.strip() if isinstance(value, str) else value) not in (None, "", []):
                return value
        present = any(name in row.cells for name in self.names(field))
        if required and present:
            raise InputError(f"its {field} is empty")
        if not present and (required or field in self.renamed):
            raise InputError(
                f"there is no {self.renamed.get(field, field)!r} column, only "
                f"{', '.join(name for name in row.cells if name != 'split')}: name it with --{field}-column"
            )
        return None


def task_from_row(row: Row, columns: Columns, verifier: Verifier | None, default_id: str) -> Task:
    try:
        question, context = (
            _text(columns.value(row, "question", required=True)),
            columns.value(row, "context"),
        )
        own_check = _own_check(row.cells)
        verifier = own_check or verifier or named_verifier(_text(columns.value(row, "verifier")) or "exact")
        needs_answer = verifier in VERIFIERS.values()
        answers = _answers(columns.value(row, "answer", required=needs_answer))
        if needs_answer and not answers:
            raise InputError("its answer is empty")
        if isinstance(verifier, Number) and None in map(last_number, answers):
            raise InputError(f"its answer {answers[0]!r} is not a number")
        return Task(
            f"{_text(context)}\n\nQuestion: {question}" if context else question,
            answers,
            id=_text(columns.value(row, "id")) or default_id,
            verifier=verifier,
            family=_text(columns.value(row, "family")),
            files=_files(columns.value(row, "files"), "files"),
            setup=_text(columns.value(row, "setup")),
            subtasks=tuple(map(_subtask, _nested(columns.value(row, "subtasks"), list, "subtasks"))),
        )
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from None


def named_verifier(name: str) -> Verifier:
    if name.lower() not in VERIFIERS:
        raise InputError(f"unknown verifier {name!r}: choose from {', '.join(VERIFIERS)}")
    return VERIFIERS[name.lower()]


def _text(value: object) -> str:
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        return "\n\n".join(value)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _answers(value: Any) -> list[str]:
    if isinstance(value, dict) and "text" in value:  # SQuAD's layout
        return _answers(value["text"])
    if isinstance(value, list):
        return [answer for item in value for answer in _answers(item)]
    if isinstance(value, str) and _LIST_OF_TEXT.fullmatch(value):
        # A list in a table's cell. It may also be the answer itself, so both readings count.
        try:
            return [*map(str, ast.literal_eval(value)), value]
        except (ValueError, SyntaxError, TypeError):
            pass
    return [] if value is None else [_text(value)]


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
