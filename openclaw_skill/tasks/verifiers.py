"""Verifiers that compare the agent's answer with the task's expected answers."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, localcontext

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.expected import result_of
from openclaw_skill.tasks.quantities import ARITHMETIC, Quantity, read_quantity
from openclaw_skill.tasks.score import Attempt, Score, instant
from openclaw_skill.tasks.wording import same_answer, words

_ANSWER_TAG = re.compile(r"<answer>((?:(?!<answer>).)*?)</answer>", re.DOTALL | re.IGNORECASE)
_ONE_NUMBER = re.compile(r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:(?: \d+)?/[1-9]\d*)?")
_DIGIT_GROUPS = re.compile(r"\d(?:[,.:/'\u2019 \xa0\u202f-]?\d)*")
# Signs and decimal points change a number's value, and "C++" is not "C".
_PUNCTUATION = re.compile(
    r"(?P<kept>(?<!\w)-(?=[$€£]?\.?\d)|(?<![\w.])\.(?=\d)|(?<=\d)[./:](?=\d)|(?<=\d),(?=\d\d?(?!,?\d))"
    r"|(?<=[a-z+])[+#])|[^\w\s]|_"
)
_ARTICLES = {"a", "an", "the"}
_SQUAD_PUNCTUATION = str.maketrans("", "", string.punctuation)
_LABELS = r"[A-Z]\b(?:(?:(?:, ?|,? (?:and|or) |/)[A-Z]\b)+(?! ?['\w]))?"
_CHOICES = (  # the most explicit first: a reply often goes on to say why the other options are wrong
    re.compile(
        r"(?i:(?:answer\b\W*(?:is\W*)?|(?:option|choice)(?: is\b|:)\W*)(?:(?:option|choice)\W+)?)"
        rf"({_LABELS})"
        r"|\\boxed\{\W*([A-Z])\W*\}"
    ),
    re.compile(r"\A\W*(?:([A-Z])[.):]|([A-Za-z])\W*$)"),
    re.compile(r"(?i:option|choice)\W+([A-Z])\b"),
)


def final_answer(text: str) -> str:
    """The last <answer> tag, or else the whole text."""
    return (_ANSWER_TAG.findall(text) or [text])[-1].strip()


def normalise(text: str) -> str:
    """For finding one text in another: without case, punctuation and articles, unless that is all of it."""
    folded = unicodedata.normalize("NFKC", text).casefold().strip().replace("\N{MINUS SIGN}", "-")
    kept = _PUNCTUATION.sub(_unless_punctuation, folded).split()
    return " ".join([word for word in kept if word not in _ARTICLES] or kept) or folded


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


@instant
def exact_match(attempt: Attempt) -> Score:
    """The answer is an expected one, apart from case, articles, spacing and the punctuation of prose."""
    answer = final_answer(attempt.answer)
    readings = {answer, result_of(answer) or answer}
    right = any(same_answer(given, one) for given in readings for one in expected_answers(attempt))
    return _scored("exact_match", right, attempt)


@instant
def token_f1(attempt: Attempt) -> Score:
    answer = final_answer(attempt.answer)
    best = max(
        1.0 if same_answer(answer, one) else overlap(words(answer), words(one))
        for one in expected_answers(attempt)
    )
    return _scored("token_f1", best, attempt)


@instant
def squad(attempt: Attempt) -> Score:
    """SQuAD's exact match, which ignores all ASCII punctuation, with its F1 in the details."""
    given, *wanted = (
        re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_SQUAD_PUNCTUATION)).split()
        for text in (final_answer(attempt.answer), *expected_answers(attempt))
    )
    hard = _scored("exact_match", given in wanted, attempt)
    best = max(overlap(given, one) for one in wanted)
    return Score(hard.value, hard.feedback, {**hard.details, "token_f1": best})


def overlap(given: Sequence[str], wanted: Sequence[str]) -> float:
    """The F1 of two lists of words."""
    return 2 * (Counter(given) & Counter(wanted)).total() / (len(given) + len(wanted) or 1)


def expected_number(answer: str) -> Quantity | None:
    """Refuses `1,5` and `1 000`, which may be one number or two."""
    groups = [] if "\\" in answer else _DIGIT_GROUPS.findall(answer)
    if groups and not _ONE_NUMBER.fullmatch(groups[-1]):
        raise InputError(f"the answer {groups[-1]!r} is not one plain number: write it like 1234.5")
    return read_quantity(answer)


@dataclass(frozen=True)
class Number:
    """The number that the reply gives as its answer equals an expected one.

    `tolerance` is absolute. By default it is 1e-6, but at most 0.01% of the expected number.
    """

    tolerance: float | None = None

    def __call__(self, attempt: Attempt) -> Score:
        wanted = list(filter(None, map(expected_number, expected_answers(attempt))))
        if not wanted:
            raise InputError(f"task {attempt.task.id} is scored as a number, but its answer holds none")
        given = read_quantity(final_answer(attempt.answer))
        return _scored("number", given is not None and any(self._equal(given, w) for w in wanted), attempt)

    def _equal(self, given: Quantity, wanted: Quantity) -> bool:
        with localcontext(ARITHMETIC):
            readings = [given.value]
            if given.percent != wanted.percent:  # 50% answers both 50 and 0.5
                readings.append(given.value / 100 if given.percent else given.value * 100)
            if self.tolerance is None:
                allowed = min(Decimal("1e-6"), abs(wanted.value) / 10_000)
            else:
                allowed = Decimal(str(self.tolerance))
            return any(abs(reading - wanted.value) <= allowed for reading in readings)


@instant
def choice(attempt: Attempt) -> Score:
    """The answer names the expected letter, as in "B", "(b)", "B. Paris" or "The answer is B"."""
    text = final_answer(attempt.answer)
    label = next(("".join(found[-1]) for form in _CHOICES if (found := form.findall(text))), text)
    named = (label, label.replace(" and ", ", "))
    right = any(same_answer(given, one) for given in named for one in expected_answers(attempt))
    return _scored("choice", right, attempt)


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
