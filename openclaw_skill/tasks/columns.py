"""Which of a file's columns is the question, the answer and so on."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.cells import Row, Uncalculated, column_name, is_blank
from openclaw_skill.tasks.tables import SPLIT_NAMES

OWN_CHECKS = ("check", "regex", "rubric")
_CONTENT = ("question", "answer", "context")
_LABELS = ("id", "family", "split")
_ACTION_CHECKS = ("tool_calls", "never", "final_state")
_OTHERS = (
    *("choices", "files", "setup", "subtasks", "verifier", *OWN_CHECKS, "check_files"),
    *("followups", "history", "user", "interrupts", *_ACTION_CHECKS, "in_order", "environment"),
    *("fixtures", "correction", "model_written"),
)
_FIELDS = (*_CONTENT, "answers", *_LABELS, *_OTHERS)
_NAMES = {
    "question": ("question", "prompt"),
    "answer": ("answers", "answer"),
    "choices": ("choices", "options", "answer_choices", "endings"),
    "followups": ("followups", "follow_ups", "followup", "follow_up"),
}
# Every one of these that a row has reaches the model, in this order.
_PREAMBLE = ("system", "system_prompt")
_CONTEXT = ("context", "contexts", "passage", "paragraph", "article", "story", "document", "table", "history")
_REQUEST = ("instruction", "prompt", "problem", "question", "input", "inputs")
# Only for want of those: beside a question, `query` is often its SQL and `messages` its solution.
_CHATS = ("messages", "conversations", "conversation")
_LAST_REQUESTS = ("query", "ctx")
_OTHER_ANSWERS = (
    *("answerkey", "answer_key", "correct_answer", "final_answer", "expected_answer", "reference_answer"),
    *("expected_output", "expected", "ground_truth", "gold", "target", "targets", "ideal", "reference"),
    *("solution", "output", "completion", "response"),
)
_CHOICE_ANSWERS = ("label", "answer_index", "answer_idx", "correct", "correct_option")
_NEVER_INPUT = {*_NAMES["answer"], "solution", "rationale", "explanation", "reasoning", "idx", "index"}
_OPTION = re.compile(r"(?:(?:option|choice)_?)?([a-z])|(?:option|choice|ending)_?(\d\d?)")


@dataclass(frozen=True)
class Layout:
    """The columns of one row that are read, by their use."""

    preamble: list[str]
    context: list[str]
    request: list[str]
    chat: str | None  # holds both the request and, unless another column does, the answer
    options: dict[str, str]  # a column for each label
    fields: dict[str, list[str]]  # the first that is not blank counts
    alternatives: str  # the column in which a list holds several accepted answers

    @property
    def read(self) -> set[str]:
        shown = (*self.preamble, *self.context, *self.request, *self.options.values(), self.chat or "")
        return {*shown, *(name for names in self.fields.values() for name in names)}


class Columns:
    """The names that a file uses for `question`, `answer`, `context`, `id` and so on."""

    def __init__(self, renamed: Mapping[str, str], ignored: Collection[str] = ()) -> None:
        if unknown := [field for field in renamed if field not in _FIELDS]:
            raise InputError(f"the keys of `columns` are among {', '.join(_FIELDS)}, not {unknown[0]!r}")
        if {"answer", "answers"} <= renamed.keys():
            raise InputError("name a column for the answer or for the answers, not both")
        self._alternatives = column_name(renamed.get("answers", "answers"))
        self._renamed = {"answer" if field == "answers" else field: name for field, name in renamed.items()}
        self._ignored = ignored
        self._layouts: dict[tuple[str, ...], Layout] = {}

    def names(self, field: str) -> list[str]:
        if field in self._renamed:
            return [column_name(self._renamed[field])]
        return list(_NAMES.get(field, [field]))

    @property
    def question_words(self) -> list[str]:
        """A table's header holds one of these."""
        others = () if "question" in self._renamed else (*_REQUEST, *_CHATS, *_LAST_REQUESTS, "user")
        return [*self.names("question"), *others]

    @property
    def answer_words(self) -> list[str]:
        return [*self.names("answer"), *_OTHER_ANSWERS, *_CHOICE_ANSWERS, *OWN_CHECKS, *_ACTION_CHECKS]

    def layout(self, row: Row) -> Layout:
        if (header := tuple(row.cells)) not in self._layouts:
            self._layouts[header] = self._layout(header)
        return self._layouts[header]

    def values(self, row: Row) -> dict[str, Any]:
        """The cells that are not blank, by our names. Apart from those that make up the prompt."""
        layout = self.layout(row)
        for cell in row.cells.values():
            if isinstance(cell, Uncalculated) and any(row.cells.get(name) is cell for name in layout.read):
                raise InputError(cell)
        return {
            field: row.cells[name]
            for field, names in layout.fields.items()
            for name in reversed(names)
            if not is_blank(row.cells[name])
        }

    def may_have_choices(self, row: Row) -> bool:
        layout = self.layout(row)
        return bool(
            layout.options or "choices" in layout.fields or isinstance(row.cells.get("question"), dict)
        )

    def unread(self, rows: Iterable[Row]) -> list[str]:
        """The columns that hold something which might be input, and do not reach the model."""
        found: dict[str, None] = {}
        passed_over: dict[tuple[str, ...], list[str]] = {}
        for row in rows:
            if (header := tuple(row.cells)) not in passed_over:
                known = self.layout(row).read | _NEVER_INPUT
                passed_over[header] = [name for name in header if name not in known]
            found.update((name, None) for name in passed_over[header] if not is_blank(row.cells[name]))
        return list(found)

    def missing(self, field: str, header: Collection[str]) -> InputError:
        hint = f": name it with --{field}-column" if field in (*_CONTENT, "id") else ""
        present = ", ".join(name for name in header if name != "split")
        return InputError(f"there is no {self._renamed.get(field, field)!r} column, only {present}{hint}")

    def split(self, row: Row) -> str:
        label = column_name(str(row.cells.get(self.names("split")[0]) or ""))
        if label and label not in SPLIT_NAMES:
            raise InputError(f"{row.place}: its split is {label!r}, not train, val or test")
        return SPLIT_NAMES.get(label, "")

    def _layout(self, header: tuple[str, ...]) -> Layout:
        named = {field: self._named(field, header) for field in self._renamed}
        # An answer column that is called `regex`, say, is not also the task's check.
        taken = {name for field, names in named.items() if field not in _LABELS for name in names}

        def free(names: Iterable[str]) -> list[str]:
            return [name for name in names if name in header and name not in taken]

        fields = {field: named.get(field) or free(self.names(field)) for field in ("answer", *_OTHERS)}
        fields |= {field: [name for name in self.names(field) if name in header] for field in _LABELS}
        fields["source"] = free(["source"]) if fields["model_written"] else []  # else it may be input
        fields |= {field: [] for field in self._ignored if field not in named}
        options = {} if fields["choices"] else _option_columns(free(header))
        if not (fields["answer"] or fields["check"] or fields["regex"]):
            for_choices = _CHOICE_ANSWERS if options or fields["choices"] else ()
            fields["answer"] = free((*for_choices, *_OTHER_ANSWERS))[:1]
        request = named.get("question") or free(_REQUEST)
        checked = any(fields[field] for field in ("answer", *OWN_CHECKS, *_ACTION_CHECKS))
        chat = None if "question" in named or (request and checked) else next(iter(free(_CHATS)), None)
        return Layout(
            preamble=free(_PREAMBLE),
            context=named.get("context") or free(_CONTEXT),
            request=request or ([] if chat else free(_LAST_REQUESTS)[:1]),
            chat=chat,
            options=options,
            fields={field: names for field, names in fields.items() if names},
            alternatives=self._alternatives,
        )

    def _named(self, field: str, header: tuple[str, ...]) -> list[str]:
        names = self.names(field)
        if field == "context" and names[0] not in header:
            names = list(map(column_name, self._renamed[field].split(",")))
        if not set(names) <= set(header):
            raise self.missing(field, header)
        return names


def _option_columns(header: Iterable[str]) -> dict[str, str]:
    """Such as `A` to `D`, or `option1` and `option2`: two or more, from the first label on without a gap."""
    found = {(match[1] or match[2]).upper(): name for name in header if (match := _OPTION.fullmatch(name))}
    for first in ("A", "0", "1"):
        options: dict[str, str] = {}
        label = first
        while label in found:
            options[label] = found[label]
            label = str(int(label) + 1) if label.isdecimal() else chr(ord(label) + 1)
        if len(options) > 1:
            return options
    return {}
