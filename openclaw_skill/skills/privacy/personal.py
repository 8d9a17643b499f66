"""E-mail addresses, and phone, card, bank and identity numbers.

A number counts if its shape is telling, its check digits are right, or the words before it say what it is.
"""

import re
from collections.abc import Callable, Iterator

from openclaw_skill.skills.privacy.finding import Finding

_EMAIL = re.compile(
    r"(?<![\w.%+-])(?!git@)\w[\w.%+'-]{0,63}(?:@|%40)(?!\dx\.)(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}"
)
_CALLED = {
    "PHONE": r"(?:tele|cell)?phone|tel|mobile|cell|fax|whatsapp|(?:call|text|reach) (?:\w+ ){1,2}(?:at|on)",
    "CARD": r"card|visa|mastercard|amex",
    "IBAN": r"iban",
    "ID_NUMBER": r"ssn|social security|passport|national (?:id|insurance)|tax(?:payer)?[ _]id"
    r"|identity(?: card)?|id card|driver'?s licen[cs]e|driving licen[cs]e|aadhaar|cpf|nhs|bsn|pesel"
    r"|(?-i:SIN|TIN|EIN)|bank account|account[ _](?:number|no)|routing",
}
_NAMED = {
    label: re.compile(
        rf"(?<![a-z])(?:{names})(?:[ _-]?(?:number|num|no))?(?: is)?[\s\"'\\:=#._*-]{{1,6}}"
        r"(?!\d{4}-\d\d-\d\d(?![\d-])|\d+\.\d\d?(?![\d.]))"
        r"((?-i:[A-Z]{0,5})[+(]{0,2}\d(?:[ .()/-]{0,2}\d){6,30}(?-i:[A-Z]{0,2}))(?![a-z])",
        re.IGNORECASE,
    )
    for label, names in _CALLED.items()
}
_OTHER_ID = re.compile(
    r"(?:order|invoice|tracking|sku|isbn|serial|part|build)(?:[ _](?:id|number|no))?[\s\"':=#]{1,4}$",
    re.IGNORECASE,
)
_TYPESET = str.maketrans("\u2010\u2011\u2012\u2013\xa0\u2009\u202f", "----   ")  # as models write numbers
_TRUNK_REGIONS = ("GB", "DE", "FR", "AU", "IN", "JP", "NL")  # their numbers start with 0 at home


def _is_phone(text: str, *regions: str) -> bool:
    import phonenumbers

    try:
        if text.startswith("+"):  # a made-up number has the right length, though nobody was given it
            return phonenumbers.is_possible_number(phonenumbers.parse(text))
        return any(phonenumbers.is_valid_number(phonenumbers.parse(text, region)) for region in regions)
    except phonenumbers.NumberParseException:
        return False


def _checked(country: str, kind: str) -> Callable[[str], bool]:
    def is_valid(text: str) -> bool:
        from stdnum import get_cc_module

        module = get_cc_module(country, kind)
        return bool(module and module.is_valid(text))

    return is_valid


def _is_card(text: str) -> bool:
    from stdnum import luhn

    digits = re.sub(r"\D", "", text)
    return 13 <= len(digits) <= 19 and luhn.is_valid(digits)


def _is_iban(text: str) -> bool:
    from stdnum import iban

    return iban.is_valid(text, check_country=False)


_SHAPES: list[tuple[str, str, Callable[[str], bool] | None]] = [
    ("IBAN", r"[A-Za-z]{2}\d\d(?: ?[A-Za-z0-9]{4}){2,7}(?: ?[A-Za-z0-9]{1,3})?", _is_iban),
    ("IBAN", r"[A-Z]{2}\d\d [A-Z0-9]{4}(?: \d{4}){2,6}(?: \d{1,3})?", None),
    ("CARD", r"(?:[3-6]\d|2[2-7])\d\d(?:\d{9,15}|(?:[ -]\d{3,6}){2,4})", _is_card),
    ("CARD", r"\d{4}(?:-\d{4}){3}|1234 5678 \d{4} \d{4}", None),
    ("ID_NUMBER", r"\d{3}-\d\d-\d{4}|\d{3}\.\d{3}\.\d{3}-\d\d|[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]", None),
    ("ID_NUMBER", r"\d{3} \d\d \d{4}", _checked("us", "ssn")),
    ("ID_NUMBER", r"\d{8}-?[A-Z]", _checked("es", "dni")),
    ("ID_NUMBER", r"[XYZ]-?\d{7}-?[A-Z]", _checked("es", "nie")),
    ("ID_NUMBER", r"\d{4} \d{4} \d{4}", _checked("in", "aadhaar")),
    ("ID_NUMBER", r"[A-Z]{5}\d{4}[A-Z]", _checked("in", "pan")),
    ("ID_NUMBER", r"\d{17}[\dX]", _checked("cn", "ric")),
    ("ID_NUMBER", r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]", _checked("it", "codicefiscale")),
    ("ID_NUMBER", r"[12](?: ?\d\d){3}(?: ?\d{3}){2} \d\d", _checked("fr", "nir")),
    ("ID_NUMBER", r"\d{6}-\d{4}", _checked("se", "personnummer")),
    ("ID_NUMBER", r"\d{6}-\d{7}", _checked("kr", "rrn")),
    ("PHONE", r"\+\d(?:[ .()-]{0,2}\d){7,16}", lambda text: _is_phone(text) and text.count(".") != 1),
    ("PHONE", r"(?:1[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]?|\d{3}-\d{3}-|\d{3}\.\d{3}\.)\d{4}", None),
    ("PHONE", r"(?:\+1[ -])?555-\d{4}|555 \d{3} \d{4}|1?(?:555\d{7}|\d{3}55501\d\d)|07700 ?900\d{3}", None),
    ("PHONE", r"\d{3} \d{3}[ -]\d{4}", lambda text: _is_phone(text, "US")),
    (
        "PHONE",
        r"(?!\d\d[.-]\d\d[.-]\d{4})\(?0[1-9]\d{0,3}\)?(?:[ .-]\d{2,8}){1,4}",
        lambda text: len(re.findall(r"\d", text)) >= 10 and _is_phone(text, *_TRUNK_REGIONS),
    ),
]
# A number stands alone: it is no part of a longer id, a decimal fraction or an amount of money.
# Only a phone's extension may follow it.
_ALONE = r"(?<![A-Za-z0-9$€£])(?<![A-Za-z0-9]-)(?<!\d\.)(?:{})(?!(?!x\d)[A-Za-z0-9]|[.-]\d)"
_NUMBERS = [(label, re.compile(_ALONE.format(shape)), check) for label, shape, check in _SHAPES]


def details_in(text: str) -> Iterator[Finding]:
    for match in _EMAIL.finditer(text):
        yield Finding(*match.span(), "EMAIL")
    if not re.search(r"\d\d", text):
        return
    text = text.translate(_TYPESET)
    for label, pattern, check in _NUMBERS:
        for match in pattern.finditer(text):
            start = match.start()
            other_id = match[0][0].isdigit() and _OTHER_ID.search(text[max(0, start - 24) : start])
            if not other_id and (length := _valid_length(match[0], check)):
                yield Finding(start, start + length, label)
    for label, pattern in _NAMED.items():
        for match in pattern.finditer(text):
            yield Finding(*match.span(1), label)


def _valid_length(text: str, check: Callable[[str], bool] | None) -> int:
    """A match may have run on into the next number or word."""
    while text and check and not check(text):
        text = text.rpartition(" ")[0]
    return len(text)
