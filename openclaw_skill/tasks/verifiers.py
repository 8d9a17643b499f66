"""Verifiers that compare the agent's answer with the task's expected answers."""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.score import Attempt, Score

_ANSWER_TAG = re.compile(r"<answer>((?:(?!<answer>).)*?)</answer>", re.DOTALL | re.IGNORECASE)
_NUMBER = re.compile(
    r"(?<![A-Za-z\d_.])(-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?)"
    r"(?:/([1-9]\d*)(?![.,]?\d))?"
)
_DIGIT_GROUPS = re.compile(r"\d(?:[,.:/'\u2019 \xa0\u202f-]?\d)*")
# Signs and decimal points change a number's value, and "C++" is not "C".
_PUNCTUATION = re.compile(
    r"(?P<kept>(?<!\w)-(?=[$€£]?\.?\d)|(?<![\w.])\.(?=\d)|(?<=\d)[./:](?=\d)|(?<=\d),(?=\d\d?(?!,?\d))"
    r"|(?<=[a-z+])[+#])|[^\w\s]|_"
)
_ARTICLES = {"a", "an", "the"}
_CHOICES = (  # the most explicit first: a reply often goes on to say why the other options are wrong
    re.compile(
        r"(?i:(?:answer\b\W*(?:is\W*)?|(?:option|choice)(?: is\b|:)\W*)(?:(?:option|choice)\W+)?)([A-Z])\b"
        r"|\\boxed\{\W*([A-Z])\W*\}"
    ),
    re.compile(r"\A\W*(?:([A-Z])[.):]|([A-Za-z])\W*$)"),
    re.compile(r"(?i:option|choice)\W+([A-Z])\b"),
)


def final_answer(text: str) -> str:
    """The last <answer> tag, or else the whole text."""
    return (_ANSWER_TAG.findall(text) or [text])[-1].strip()


def normalise(text: str) -> str:
    """Without case, punctuation and articles, unless the answer consists of nothing else."""
    folded = unicodedata.normalize("NFKC", text).casefold().strip().replace("\N{MINUS SIGN}", "-")
    words = _PUNCTUATION.sub(_unless_punctuation, folded).split()
    return " ".join([word for word in words if word not in _ARTICLES] or words) or folded


def _unless_punctuation(match: re.Match[str]) -> str:
    # The vowels of Hindi, Thai and their neighbours are combining marks, which `\w` leaves out.
    vowel = "\u0900" <= match[0] < "\u2000" and unicodedata.category(match[0]).startswith("M")
    return match[0] if match["kept"] or vowel else ""


def expected_answers(attempt: Attempt) -> tuple[str, ...]:
    if not attempt.task.answers:
        raise InputError(f"task {attempt.task.id} has no expected answer: give it answers or a verifier")
    return tuple(attempt.task.answers)


def _scored(name: str, value: float, attempt: Attempt) -> Score:
    feedback = "" if value == 1 else f"Expected: {expected_answers(attempt)[0]}"
    return Score(float(value), feedback, {name: float(value)})


def exact_match(attempt: Attempt) -> Score:
    answer = normalise(final_answer(attempt.answer))
    return _scored("exact_match", answer in map(normalise, expected_answers(attempt)), attempt)


def token_f1(attempt: Attempt) -> Score:
    given = Counter(normalise(final_answer(attempt.answer)).split())
    wanted = [Counter(normalise(answer).split()) for answer in expected_answers(attempt)]
    best = max(2 * (given & words).total() / (given.total() + words.total() or 1) for words in wanted)
    return _scored("token_f1", best, attempt)


def last_number(text: str) -> float | None:
    numbers = _NUMBER.findall(text.replace("\N{MINUS SIGN}", "-").replace("$", ""))
    if not numbers:
        return None
    number, denominator = numbers[-1]
    return float(number.replace(",", "")) / float(denominator or 1)


def expected_number(answer: str) -> float | None:
    """Refuses `1,5` and `1 000`, which would be read as 5 and 0."""
    if (groups := _DIGIT_GROUPS.findall(answer)) and not _NUMBER.fullmatch(groups[-1]):
        raise InputError(f"the answer {groups[-1]!r} is not one plain number: write it like 1234.5")
    return last_number(answer)


@dataclass(frozen=True)
class Number:
    """The last number in the answer equals an expected one, within an absolute tolerance."""

    tolerance: float = 1e-6

    def __call__(self, attempt: Attempt) -> Score:
        given = last_number(final_answer(attempt.answer))
        wanted = [value for value in map(expected_number, expected_answers(attempt)) if value is not None]
        if not wanted:
            raise InputError(f"task {attempt.task.id} is scored as a number, but its answer holds none")
        close = given is not None and any(
            math.isclose(given, value, rel_tol=1e-15, abs_tol=self.tolerance) for value in wanted
        )
        return _scored("number", close, attempt)


def choice(attempt: Attempt) -> Score:
    """The answer names the expected letter, as in "B", "(b)", "B. Paris" or "The answer is B"."""
    text = final_answer(attempt.answer)
    label = normalise(next(("".join(found[-1]) for form in _CHOICES if (found := form.findall(text))), text))
    return _scored("choice", label in map(normalise, expected_answers(attempt)), attempt)


@dataclass(frozen=True)
class Regex:
    """The pattern occurs in the answer."""

    pattern: str

    def __post_init__(self) -> None:
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise InputError(f"{self.pattern!r} is not a regular expression: {error}") from None

    def __call__(self, attempt: Attempt) -> Score:
        found = float(re.search(self.pattern, final_answer(attempt.answer)) is not None)
        return Score(found, "" if found else f"The answer must match: {self.pattern}", {"regex": found})
