"""Whether two texts are one answer, written in different ways.

Every character counts unless a rule here forgives it, so an unforeseen symbol makes a difference.
"""

import re
import unicodedata

_LETTER = r"[^\W\d_]"
_SUPERSCRIPT = re.compile("[⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹ⁿ]+")
_BASE = re.compile(r"(?<=\d)[₀-₉]+")
_MIXED_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_PLAIN_CHARACTERS = str.maketrans(
    dict.fromkeys("\u2010\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\u2018\u2019\u02bc\u2032", "'")
    | dict.fromkeys("“”„«»「」『』《》", '"')
    | dict.fromkeys("。।\u06d4", ".")
    | dict.fromkeys("、،", ",")
    | dict.fromkeys("¿¡\u200b\ufeff\xad", "")
    | {"\u2044": "/", "؟": "?", "≥": ">=", "≤": "<=", "≠": "!="}
)
_FENCE = re.compile(r"\A```(?:\w*\n)?(.+?)```\Z", re.DOTALL)
_BULLET = re.compile(rf"^(?:[-*•>]|#+) +(?=\W{{0,3}}{_LETTER}{{2}})", re.MULTILINE)
_PAIRS = [
    re.compile(rf"(?<![\w{mark})]){mark}{{1,3}}([^\s{mark}][^{mark}]*)(?<!\s){mark}{{1,3}}(?![\w{mark}(])")
    for mark in (r"\*", "`", '"', "'", r"\$")
]
_UNDERLINED = re.compile(r"\A(_{1,3})(.+)\1\.?\Z", re.DOTALL)
_BRACKETED = re.compile(r"\A(?:\((.+)\)|\[(.+)\]|\{(.+)\})\Z", re.DOTALL)
_LABEL = re.compile(r"\A([A-Za-z])\)\Z")
_WHOLE_NUMBER = re.compile(r"\A([-$€£]*[\d,]+)\.00?\.?\Z")  # 1.000 may be a thousand
_ELLIPSIS = re.compile(r"\A\.{3}")
_FACTORIAL = re.compile(r"(?:\d|\)|\b[a-z])\Z")
_PROSE_MARKS = re.compile(
    rf"""(?<={_LETTER})[.;:](?=\s) | (?<={_LETTER}{{2}})[!?](?=\s) | (?<=\d)\.(?=\s+{_LETTER}) | ,
    | (?<={_LETTER}s)'(?!\w)""",
    re.VERBOSE,
)
_ASIDE = re.compile(rf"(?<={_LETTER}{{2}} )\(([\w ]+)\)")
_JOINERS = re.compile(  # inside a word; between single letters or digits, a hyphen is a minus or a range
    rf"""(?<={_LETTER}{{2}})-(?=\w) | (?<=\w)-(?={_LETTER}{{2}}) | (?<={_LETTER})'(?={_LETTER})
    | (?<={_LETTER})\.(?=[A-Z]) | (?<=\b[ap])\.(?=m\b) | (?<=\b[a-z])\.(?=[a-z]\.)""",
    re.VERBOSE,
)
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?!,?\d)")
# The letter A is no article in "A, C", "a b" or "vitamin A deficiency".
_ARTICLE = re.compile(
    r"(?<!\S)(?:(?i:the|an)\s+(?=[\w$€£])|(?:a|\AA|(?<=: )A)\s+(?!(?:and|or)\b)(?=\w\w|[\d$€£]))"
)
# The vowels of Hindi, Thai and their neighbours are combining marks, which `\w` leaves out.
_TOKEN = re.compile(rf"\d*\.?\d+|(?:{_LETTER}|[\u0300-\u036f\u0900-\u1fff])+|\S")


def same_answer(given: str, expected: str) -> bool:
    if given == expected:
        return True
    ours, theirs = _bare(given), _bare(expected)
    pairs = [(ours, theirs), (_bare(_UNDERLINED.sub(r"\2", given)), theirs)]
    # Brackets may be left out, but (0, 1) is not [0, 1], and [[1]] is not [1].
    if not theirs.startswith(("(", "[", "{")):
        pairs.append((_BRACKETED.sub(r"\1\2\3", ours), theirs))
    if not ours.startswith(("(", "[", "{")):
        pairs.append((ours, _BRACKETED.sub(r"\1\2\3", theirs)))
    return any(_spellings(first) & _spellings(second) for first, second in set(pairs))


def words(text: str) -> tuple[str, ...]:
    """The words, numbers and symbols that carry the answer's meaning."""
    return _tokens(_as_prose(_ARTICLE.sub("", _bare(text)), joiner=""))


def plain_characters(text: str) -> str:
    """Typography as a keyboard writes it. Unicode's own folding would turn 2³ into 23, and 1½ into 11/2."""
    text = _MIXED_FRACTION.sub(" ", _BASE.sub(r"_\g<0>", _SUPERSCRIPT.sub(r"^\g<0>", text)))
    return unicodedata.normalize("NFKC", text).translate(_PLAIN_CHARACTERS)


def _bare(text: str) -> str:
    """Without the markdown, quotes and closing punctuation around it."""
    text = _BULLET.sub("", _FENCE.sub(r"\1", plain_characters(text).strip()))
    for pair in _PAIRS:
        text = pair.sub(r"\1", text)
    text = _WHOLE_NUMBER.sub(r"\1", _LABEL.sub(r"\1", text.strip()))
    sentence = _ELLIPSIS.sub("", text).rstrip(".,;:?! \n")
    if text.removeprefix(sentence).startswith("!") and _FACTORIAL.search(sentence[-2:]):
        return f"{sentence}!"
    return sentence if any(map(str.isalnum, sentence)) else text.removesuffix(".") or text


def _spellings(text: str) -> set[tuple[str, ...]]:
    texts = {text, _ARTICLE.sub("", text, count=1), _ARTICLE.sub("", text)}
    texts |= {_as_prose(one, joiner) for one in texts for joiner in ("", " ")}
    return {tokens for one in texts if (tokens := _tokens(one))}


def _as_prose(text: str, joiner: str) -> str:
    text = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)
    return _PROSE_MARKS.sub(" ", _JOINERS.sub(joiner, _ASIDE.sub(r"\1", text)))


def _tokens(text: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(text.casefold()))
