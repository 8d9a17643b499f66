"""Multiple choice: a row's options, and which of them its answer means."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.cells import Numeral, as_text, is_blank, unpacked

_INTEGER = re.compile(r"(-?\d{1,9})(?:\.0)?")  # pandas writes 1.0 in a column that has gaps
_POSITION = re.compile(rf"{_INTEGER.pattern}|[A-Z]")
_LABELLED = re.compile(r"\(?([A-Za-z])\s?[.):]\s*(.+)", re.DOTALL)


@dataclass(frozen=True)
class Choices:
    texts: Sequence[str]
    labels: Sequence[str] = ()  # the file's own, if it has any
    numeric: bool = False  # the file holds the options as numbers
    counts_from: int | None = None  # where the options are numbered columns

    def __str__(self) -> str:
        marks = [f"{letter}." for letter in self.letters] or ["-"] * len(self.texts)
        return "\n".join(f"{mark} {text}" for mark, text in zip(marks, self.texts, strict=True))

    @property
    def letters(self) -> list[str]:
        """There are none for more options than the alphabet has."""
        return list(ascii_uppercase[: len(self.texts)]) if len(self.texts) <= len(ascii_uppercase) else []

    def readings(self, answer: object) -> set[int | None] | None:
        """What a whole number can be here: a position counted from 0 or 1, or (None) an option itself."""
        if not (number := _INTEGER.fullmatch(text := as_text(answer).strip())) or text in self.labels:
            return None
        found: set[int | None] = {first for first in (0, 1) if 0 <= int(number[1]) - first < len(self.texts)}
        is_position = found and isinstance(answer, Numeral) and not self.numeric
        return found | {None} if text in self.texts and not is_position else found

    def accepted(self, answer: str, first: int | None) -> list[str] | None:
        """The letter and text of the option that is meant. None if the answer is not one option."""
        if (at := self._position(answer, first)) is None:
            return None
        letters, text = self.letters, self.texts[at]
        if not letters:
            return [text]
        # An option that reads "A", such as a blood group, would let the wrong letter pass.
        return [letters[at]] if text.upper().strip("().") in letters else [letters[at], text]

    def _position(self, answer: str, first: int | None) -> int | None:
        label, texts = answer.strip("().: ").upper(), [text.casefold() for text in self.texts]
        if label in self.labels:
            return self.labels.index(label)
        if (number := _INTEGER.fullmatch(answer)) and first is not None:
            return int(number[1]) - first
        if answer in self.texts and first is None:
            return self.texts.index(answer)
        if label in self.letters:
            return self.letters.index(label)
        if answer.casefold() in texts:
            return texts.index(answer.casefold())
        if (labelled := _LABELLED.fullmatch(answer)) and labelled[2].casefold() in texts:
            return texts.index(labelled[2].casefold())
        means_one = _POSITION.fullmatch(answer) or (first is not None and "," not in answer)
        if means_one and not (self.labels and len(texts) == 2):  # columns `a` and `b` may be other data
            raise InputError(f"its answer {answer} is none of its {len(texts)} choices")
        return None


def read_choices(cell: object) -> Choices | None:
    """None if the cell is no list of options, and so is shown as it stands."""
    match value := unpacked(cell):
        case {"text": list(texts), "label": list(labels)} if len(texts) == len(labels):  # ARC
            return _choices(texts, labels)
        case [{"text": _, "label": _}, *_] if all(isinstance(item, dict) for item in value):
            return _choices([item.get("text") for item in value], [item.get("label") for item in value])
        case Mapping() if value and all(len(key) == 1 or key.isdecimal() for key in value):
            given = {key: text for key, text in value.items() if not is_blank(text)}
            return _choices(list(given.values()), list(given)) if given else None
        case [_, *_]:
            found = [_LABELLED.fullmatch(as_text(item).strip()) for item in value]
            letters = [match[1].upper() for match in found if match]
            if "".join(letters) == ascii_uppercase[: len(value)]:  # "A) 5", "B) 6"
                return _choices([match[2] for match in found if match], letters)
            return _choices(value, [])
    return None


def choices_in_columns(cells: Mapping[str, object]) -> Choices | None:
    """`cells` is by label. Numbered columns suggest where the answers count from, but do not settle it."""
    choices = read_choices(cells)
    if (
        choices
        and list(choices.labels) == list(cells)[: len(choices.labels)]
        and choices.labels[0].isdecimal()
    ):
        return replace(choices, labels=(), counts_from=int(choices.labels[0]))
    return choices


def _choices(texts: Sequence[object], labels: Sequence[object]) -> Choices:
    return Choices(
        [as_text(text).strip() for text in texts],
        [as_text(label).strip().upper() for label in labels],
        numeric=all(isinstance(text, Numeral) for text in texts),
    )
