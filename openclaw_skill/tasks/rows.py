"""From one row of a task file to a `Task`."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.all_of import AllOf
from openclaw_skill.tasks.cells import LIST_OF_TEXT, Row, as_text, is_blank, parse_json, unpacked
from openclaw_skill.tasks.chats import ChatLine, chat_text, read_chat
from openclaw_skill.tasks.choices import Choices, choices_in_columns, read_choices
from openclaw_skill.tasks.columns import OWN_CHECKS, Columns, Layout
from openclaw_skill.tasks.command import Command
from openclaw_skill.tasks.conversation_cells import (
    action_checks,
    earlier_chat,
    followups_in,
    history_in,
    interrupts_in,
    needs_environment,
    plain,
    user_in,
)
from openclaw_skill.tasks.environments import environment_from
from openclaw_skill.tasks.expected import PLAIN_NUMBER, accepted_answers, one_answer, result_of
from openclaw_skill.tasks.recorded import Recordings
from openclaw_skill.tasks.rubric import Rubric
from openclaw_skill.tasks.score import Verifier
from openclaw_skill.tasks.task import Subtask, Task
from openclaw_skill.tasks.verifiers import (
    Number,
    Regex,
    choice,
    exact_match,
    expected_number,
    squad,
    token_f1,
)

logger = logging.getLogger(__name__)

VERIFIERS: dict[str, Verifier] = {
    "exact": exact_match,
    "squad": squad,
    "f1": token_f1,
    "number": Number(),
    "choice": choice,
}
_QUOTED_IN_FULL = 20  # characters: a shorter text may be inside another by chance


class NeedsEnvironment(InputError):
    """A row is written for an environment, and none is named."""


def task_from_row(
    row: Row,
    columns: Columns,
    verifier: Verifier | None,
    default_id: str,
    first: int | None = None,
    environment: Callable[..., object] | None = None,
) -> Task:
    """`first` is the `first_position` of the row's file."""
    with _naming(row):
        layout, cells = columns.layout(row), columns.values(row)

        def text(field: str) -> str:
            return as_text(cells[field]).strip() if field in cells else ""

        requests = [*layout.request, *filter(None, [layout.chat])]
        chats = {name: lines for name in requests if (lines := read_chat(row.cells[name]))}
        replies = [reply for lines in chats.values() if (reply := _take_reply(lines))]
        choices = _choices(row, layout, cells)
        user = user_in(cells["user"]) if "user" in cells else None
        history: list[Any] = []
        if earlier := earlier_chat(cells.get("history")):  # any other history is context
            history = history_in(cells["history"], earlier)
            layout = replace(layout, context=[name for name in layout.context if name != "history"])
        prompt = _prompt(row, layout, chats)
        if not prompt and earlier and earlier[-1].role == "user":
            prompt, history = earlier[-1].text, history[:-1]
        if not (prompt or user):
            raise InputError("its question is empty") if requests else columns.missing("question", row.cells)
        if shown := str(choices) if choices else text("choices"):
            prompt = f"{prompt}\n\n{shown}"

        verifier = _own_check(cells) or verifier
        verifier = verifier or (named_verifier(text("verifier")) if "verifier" in cells else None)
        answers = _answers(row, layout, cells) or replies[-1:]
        answers, verifier = _scoring(answers, verifier, choices, first, "problem" in layout.request)
        checks = action_checks(cells)
        if answers or verifier not in VERIFIERS.values():
            checks.insert(0, verifier)
        if not checks:
            has_column = "answer" in layout.fields or chats
            raise InputError("its answer is empty") if has_column else columns.missing("answer", row.cells)
        if isinstance(verifier, Number):
            for expected in answers:
                if expected_number(expected) is None:
                    raise InputError(f"its answer {expected!r} is not a number")
        if environment is None and needs_environment(row, cells):  # or the agent's live tools would run
            raise NeedsEnvironment("it is written for an environment: name that with --environment")
        # An empty list is not blank here: it says that no real tool may run.
        has_fixtures = "fixtures" in cells or (
            "fixtures" in layout.fields and row.cells.get("fixtures") == []
        )
        recorded = Recordings.of(_nested(cells.get("fixtures"), list, "fixtures")) if has_fixtures else None
        return Task(
            prompt,
            answers,
            id=text("id") or default_id,
            verifier=AllOf(*checks) if len(checks) > 1 else checks[0],
            family=text("family"),
            files=_files(cells["files"], "files") if "files" in cells else {},
            setup=text("setup"),
            subtasks=tuple(map(_subtask, _nested(cells.get("subtasks"), list, "subtasks"))),
            pictures=tuple(url for lines in chats.values() for line in lines for url in line.pictures),
            followups=followups_in(cells["followups"]) if "followups" in cells else (),
            history=history or (),
            user=user,
            interrupts=interrupts_in(cells["interrupts"]) if "interrupts" in cells else (),
            environment=environment_from(environment, _settings(cells)) if environment else recorded,
            metadata={name: text(name) for name in ("source", "correction") if name in cells},
        )


def first_position(rows: Iterable[Row], columns: Columns) -> int | None:
    """Whether the answers are positions among the choices, from 0 (as letters are) or 1, or (None) texts.

    One row seldom tells, so the reading is the one that fits every row.
    """
    possible: set[int | None] = {None, 0, 1}
    all_letters, suggested = True, None
    for row in filter(columns.may_have_choices, rows):
        with _naming(row):
            cells = columns.values(row)
            if not (choices := _choices(row, columns.layout(row), cells)) or "answer" not in cells:
                continue
            all_letters &= cells["answer"] in choices.letters
            suggested = choices.counts_from
            if (readings := choices.readings(cells["answer"])) is not None:
                if not possible & readings and not choices.labels:
                    raise InputError(
                        f"its answer {cells['answer']} does not fit its {len(choices.texts)} choices: the "
                        "answers must all be choices, or all be positions from 0, or all from 1"
                    )
                possible &= readings
    if possible == {0, 1}:
        if suggested is None:
            logger.warning("The answers are read as positions from 0. If they count from 1, write letters.")
        return suggested or 0
    return 0 if all_letters else None if None in possible else next(iter(possible), None)


def named_verifier(name: str) -> Verifier:
    if name.lower() not in VERIFIERS:
        raise InputError(f"unknown verifier {name!r}: choose from {', '.join(VERIFIERS)}")
    return VERIFIERS[name.lower()]


@contextmanager
def _naming(row: Row) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{row.place}: {error}") from None
    except RecursionError:
        raise InputError(f"{row.place} is nested too deeply") from None


def _take_reply(lines: list[ChatLine]) -> str:
    """Removes all that follows the last request, so that the agent never sees it, and gives its end."""
    reply = lines[-1].text if lines[-1].role == "assistant" else ""
    while lines and lines[-1].role not in ("user", "system"):
        lines.pop()
    return reply


def _prompt(row: Row, layout: Layout, chats: Mapping[str, Sequence[ChatLine]]) -> str:
    def joined(names: Sequence[str]) -> str:
        parts = [chat_text(chats[name]) if name in chats else _shown(row.cells[name]) for name in names]
        if len(parts) < 2:
            return "".join(parts)
        parts = list(dict.fromkeys(filter(None, parts)))
        # A `prompt` is often the `question` with more around it.
        repeated = {a for a in parts for b in parts if _QUOTED_IN_FULL <= len(a) < len(b) and a in b}
        return "\n\n".join(part for part in parts if part not in repeated)

    if not (request := joined([*layout.request, *filter(None, [layout.chat])])):
        return ""
    if layout.context and (context := joined(layout.context)):
        request = f"{context}\n\nQuestion: {request}"
    return (
        f"{preamble}\n\n{request}" if layout.preamble and (preamble := joined(layout.preamble)) else request
    )


def _shown(cell: object) -> str:
    if is_blank(cell):
        return ""
    if isinstance(cell, dict) and "stem" in cell:  # ARC, as its authors publish it
        return as_text(cell["stem"]).strip()
    return chat_text(lines) if (lines := read_chat(cell)) else as_text(cell).strip()


def _choices(row: Row, layout: Layout, cells: Mapping[str, Any]) -> Choices | None:
    if layout.options:
        return choices_in_columns({label: row.cells[name] for label, name in layout.options.items()})
    if isinstance(question := row.cells.get("question"), dict) and "stem" in question:
        return read_choices(question.get("choices"))
    return read_choices(cells["choices"]) if "choices" in cells else None


def _answers(row: Row, layout: Layout, cells: Mapping[str, Any]) -> list[str]:
    cell = cells.get("answer")
    lists_several = cell is row.cells.get(layout.alternatives)
    cell = cell.strip() if isinstance(cell, str) else cell
    if not lists_several:
        return one_answer(cell)
    return accepted_answers(cell if LIST_OF_TEXT.fullmatch(str(cell)) else unpacked(cell))


def _scoring(
    answers: list[str], given: Verifier | None, choices: Choices | None, first: int | None, is_maths: bool
) -> tuple[list[str], Verifier]:
    """The answers as they are compared, and the verifier that suits them unless one is `given`."""
    if choices and answers:
        meant = [choices.accepted(answer, first) or [] for answer in answers]
        if all(meant) and isinstance(given, Number):
            return [option[-1] for option in meant], given
        if all(meant):
            suited = choice if choices.letters else exact_match
            return [form for option in meant for form in option], given or suited
    takes_result = given is None or given is exact_match or isinstance(given, Number)
    if takes_result and len(answers) == 1 and (result := result_of(answers[0])):
        answers, is_maths = [result], True
    if is_maths and answers and all(map(_is_number, answers)):
        return answers, given or VERIFIERS["number"]
    return answers, given or exact_match


def _is_number(answer: str) -> bool:
    fraction = answer.removeprefix("-").replace("dfrac", "frac").removeprefix("\\frac{").removesuffix("}")
    return all(map(PLAIN_NUMBER.fullmatch, fraction.split("}{")))


def _nested(value: Any, kind: type, field: str) -> Any:
    """A list or mapping, which a table's cell holds as JSON."""
    value = parse_json(value, f"its {field} cell") if isinstance(value, str) and value else value or kind()
    if not isinstance(value, kind):
        raise InputError(f"its {field} must be a JSON {'list' if kind is list else 'object'}")
    return value


def _settings(cells: Mapping[str, Any]) -> dict[str, object]:
    return dict(_nested(plain(cells.get("environment"), "environment"), dict, "environment"))


def _files(value: Any, field: str) -> dict[str, str]:
    files: dict[str, Any] = _nested(value, dict, field)
    for path, content in files.items():
        if not isinstance(content, str | None):
            raise InputError(f"the content of its file {path} must be text")
    # Parquet gives every row the paths of all rows, with no content for those that it lacks.
    return {path: str(content) for path, content in files.items() if content is not None}


def _own_check(cells: Mapping[str, Any]) -> Verifier | None:
    given = [name for name in OWN_CHECKS if cells.get(name) and as_text(cells[name]).strip()]
    if len(given) > 1:
        raise InputError(f"it has both {given[0]} and {given[1]}: keep one")
    match given:
        case ["check"]:
            return Command(as_text(cells["check"]), _files(cells.get("check_files"), "check_files"))
        case ["regex"]:
            return Regex(as_text(cells["regex"]))
        case ["rubric"]:
            criteria = cells["rubric"]
            if isinstance(criteria, str) and LIST_OF_TEXT.fullmatch(criteria.strip()):
                criteria = _nested(criteria, list, "rubric")
            return Rubric(tuple(map(as_text, criteria)) if isinstance(criteria, list) else as_text(criteria))
    return None


def _subtask(item: object) -> Subtask:
    cells = item if isinstance(item, dict) else {"prompt": item}
    if not (prompt := as_text(cells.get("prompt")).strip()):
        raise InputError("one of its subtasks has no prompt")
    return Subtask(prompt, _own_check(cells), as_text(cells.get("name")))
