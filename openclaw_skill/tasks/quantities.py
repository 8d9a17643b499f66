"""Finding the number that a text gives as its answer."""

import re
from dataclasses import dataclass
from decimal import Context, Decimal

from openclaw_skill.tasks.latex import latex_value
from openclaw_skill.tasks.wording import plain_characters

ARITHMETIC = Context(prec=100, traps=[])  # what overflows or has no value is not finite, and raises nothing

_SCALES = {
    **{"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12},
    **{"k": 3, "mn": 6, "bn": 9, "万": 4, "亿": 8},
}
_MONEY_SCALES = {"k": "thousand", "m": "million", "b": "billion", "t": "trillion"}
_GROUP = r"\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*\}"
_DIGITS = r"(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_TIMES = r" ?(?:\\times|\\cdot|[xX*]) ?"

_REWRITES: list[tuple[str, str]] = [  # to one way of writing each thing
    (r"\{,\}|,\\!", ","),
    (r"\\(?:text|textbf|textrm|mathrm|mathbf|mbox)\{([^{}]*)\}", r" \1 "),
    (r"\\[,;: ]|\\q?quad\b|~", " "),
    (r"\\(?:left|right|displaystyle)\b|\\!|\^\{?\\circ\}?|°", ""),
    (r"\\([$%])", r"\1"),
    (r"\\[dtc]frac", r"\\frac"),
    (r"\\frac ?(\d) ?(\d)", r"\\frac{\1}{\2}"),
    (r"(?:√|\\?sqrt) ?(?:\(([^()]*)\)|(\d+(?:\.\d+)?))", r"\\sqrt{\1\2}"),
    ("π", r"\\pi "),
    ("[\xd7·⋅]", r" \\times "),
    (r"[ \t]+", " "),
    (r"(?<=\d)\*\*(?=-?\d)| \^ | \*\* (?=-?\d)", "^"),
    (r"\^(?:\(([^()]*)\)|([-+]?\d+(?:\.\d+)?))", r"^{\1\2}"),
    (r"\b[Nn]egative (?=[$€£¥₹]?\d)|\A[Mm]inus |(?<= is )minus ", "-"),
    (r"-[$€£¥₹] ?", "-$"),
]
_MONEY = re.compile(r"([$€£¥₹]\d[\d,.]*)([kmbt])\b", re.IGNORECASE)
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+|(?: \d{3})+)(?![,/]?\d)")

_BOX = re.compile(rf"\\(?:boxed|fbox) ?({_GROUP})")
_MARK = re.compile(
    r"^#### ?(?=\W{0,3}[\d.,]+\W{0,3}$)"
    r"|(?i:(?P<final>final[ _])?(?<![a-z])answer\b[*\"]*(?: is\b(?! not):?| ?[:=]))|答案[是为:]",
    re.MULTILINE,
)
_LEAD_IN = re.compile(r"(?:\W|\b(?:about|approximately|around|exactly|just|roughly|then|therefore|thus)\b)*")
_SENTENCE_END = re.compile(r"\.\s|[;\n]|, | \(| (?:because|since|as|not)\b")
_BOLD = re.compile(r"\*\*([-$€£]{0,2}\d[^*\n:]*)\*\*")
_EQUALS = re.compile(r"(?<![<>!])=|≈|\\approx")

_ATOM = rf"(?:\\frac{_GROUP}{_GROUP}|\\sqrt(?:\[\d+\])?{_GROUP}|\\pi\b|(?>{_DIGITS}))(?>(?:\^{_GROUP})*)"
_JOIN = rf"{_TIMES}| ?[+/] ?| ?(?=\\)| ?- ?(?=\\)|(?<=\}}) ?- ?| (?=\d+/\d)|[,:](?=\d)"
_UNIT = rf"(?P<scales>(?: ?(?i:{'|'.join(s for s in _SCALES if s != 'k')})s?(?![a-z])|k\b)*)"
_PERCENT = r"(?P<percent> ?(?:%|per ?cent\b))?"
_CANDIDATE = re.compile(
    rf"""(?:\$\$(?P<display>[^$]+)\$\$|\\\[(?P<block>(?:(?!\\\[).)+?)\\\]|\\\((?P<inline>(?:(?!\\\().)+?)\\\)"""
    r"|(?<![\d-])\$(?P<dollars>[^\s$][^$\n]*)(?<![\s(*-])\$(?!\d)"
    rf"|[A-Za-z]\^{_GROUP}"  # the power of a unit, as in m^2, is no answer
    rf"|(?<![A-Za-z\d_.])(?P<term>(?:-\$?)?{_ATOM}(?>(?:(?:{_JOIN}){_ATOM})*))){_UNIT}{_PERCENT}",
    re.DOTALL,
)
_PLAIN = re.compile(
    rf"(?P<sign>[-+]?) ?[$€£¥₹]? ?(?:(?:(?P<whole>\d+)(?: |(?= ?\\)) ?)?"
    rf"(?:\\frac\{{(?P<top>-?{_DIGITS})\}}\{{(?P<bottom>{_DIGITS})\}}"
    rf"|(?P<over>{_DIGITS}) ?/ ?(?P<under>{_DIGITS}))"
    rf"|(?:(?P<factor>{_DIGITS}){_TIMES})?(?P<base>{_DIGITS})\^\{{(?P<power>[-+]?{_DIGITS})\}}|(?P<number>{_DIGITS}))"
    rf"{_UNIT}{_PERCENT}(?: (?!x\b)[^\W\d](?:[^\W\d]|[ /.]|\^\{{-?\d\}})*)?"
)
_UNWORKED = re.compile(rf"-?{_DIGITS}(?:(?:{_TIMES}| ?\+ ?|[,:]){_DIGITS})+")  # 6 x 7, a list, a time
_HAS_NUMBER = re.compile(r"\d|\\pi\b")


@dataclass(frozen=True)
class Quantity:
    value: Decimal
    percent: bool = False


def read_quantity(text: str) -> Quantity | None:
    """The last boxed answer, or else the one marked by words or bold type, or else the last number."""
    text = _tidy(text)
    if boxes := [box for box in _BOX.finditer(text) if box[1][1:-1].strip()]:
        after = re.compile(rf"(?:\$|\\\))?{_UNIT}{_PERCENT}").match(text, boxes[-1].end())
        assert after
        return _with_units(_evaluate(boxes[-1][1][1:-1]), after)
    found = _marked(text) or _last(text)
    if not found:
        return None
    return _with_units(_evaluate(_expression(found)), found)


def _tidy(text: str) -> str:
    text = _MONEY.sub(lambda money: f"{money[1]} {_MONEY_SCALES[money[2].lower()]}", plain_characters(text))
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return _THOUSANDS.sub(lambda number: re.sub("[, ]", "", number[0]), text)


def _candidates(text: str) -> list[re.Match[str]]:
    return [
        found
        for found in _CANDIDATE.finditer(text)
        if _HAS_NUMBER.search(_expression(found)) and not _UNWORKED.fullmatch(found["term"] or "")
    ]


def _expression(found: re.Match[str]) -> str:
    return next(filter(None, found.group("display", "block", "inline", "dollars", "term")), "")


def _marked(text: str) -> re.Match[str] | None:
    marks = list(_MARK.finditer(text))
    if not marks:
        return None
    mark = ([mark for mark in marks if mark["final"]] or marks)[-1]
    rest = text[mark.end() :].lstrip(" *\n")
    sentence = _SENTENCE_END.split(rest, maxsplit=1)[0]
    if rest.startswith(("$$", "\\[")):
        return next(iter(_candidates(rest)), None)
    # In "3 + 4 = 7 apples in 2 bags", the answer follows the last equals sign.
    found = _candidates(sentence)
    worked = max((sign.end() for sign in _EQUALS.finditer(sentence)), default=0)
    found = [one for one in found if one.end() > worked]
    if not found or (len(found) > 1 and sentence[found[0].end() : found[1].start()].strip() == "or"):
        return None
    # "Answer: she makes 18" is a heading, but "the answer is the sum of 4 and 6" only begins the working.
    heading = " is" not in mark[0] and not text[: mark.start()].rpartition("\n")[2].strip("#* ")
    return found[0] if heading or worked or _LEAD_IN.fullmatch(sentence, 0, found[0].start()) else None


def _last(text: str) -> re.Match[str] | None:
    if not (found := _candidates(text)):
        return None
    bold = _BOLD.findall(text, text.rfind("\n", 0, found[-1].start()) + 1)
    return (_candidates(bold[0]) or found)[-1] if len(bold) == 1 else found[-1]


def _evaluate(expression: str) -> Quantity | None:
    expression = " ".join(_EQUALS.split(expression)[-1].split()).rstrip(" .").replace("$", "")
    expression = re.sub(r"\A\([A-E]\) ", "", expression)  # the label of a choice
    if plain := _PLAIN.fullmatch(expression):
        return _with_units(Quantity(_plain_value(plain)), plain)
    value = latex_value(re.sub(r"(?<=[\d}]) ?x ?(?=10\^)", r" \\times ", expression))
    return Quantity(ARITHMETIC.create_decimal(value)) if value else None


def _plain_value(plain: re.Match[str]) -> Decimal:
    def part(*names: str, default: int = 1) -> Decimal:
        return ARITHMETIC.create_decimal(next(filter(None, map(plain.group, names)), default))

    fraction = ARITHMETIC.divide(part("top", "over", "number", "factor"), part("bottom", "under"))
    value = ARITHMETIC.fma(fraction, ARITHMETIC.power(part("base"), part("power")), part("whole", default=0))
    return value.copy_negate() if plain["sign"] == "-" else value


def _with_units(quantity: Quantity | None, found: re.Match[str]) -> Quantity | None:
    if quantity is None:
        return None
    zeros = sum(_SCALES[word] for word in re.findall("|".join(_SCALES), found["scales"].lower()))
    value = ARITHMETIC.scaleb(quantity.value, zeros)
    return Quantity(value, quantity.percent or bool(found["percent"])) if value.is_finite() else None
