"""The words of a text, as selection reads them. Stored records hold hashes of these stems."""

import functools
import re

from openclaw_skill.unspaced import UNSPACED

_REQUEST_CHARACTERS = 1_000
_UNSPACED = UNSPACED + "\uac00-\ud7af"  # and Korean
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W\d_{_UNSPACED}][^\W_{_UNSPACED}]+)")
_PIECE = re.compile(rf"[{_UNSPACED}]+|[^\s{_UNSPACED}]+")
_IDENTIFIER = re.compile(r"\d|\w[._/@=\\]\w")
_FILLER = (
    "about after all also am an and any are as at be been before but by can could did do does don each for "
    "from get had has have he her here his how if in into is it its just let like ll me my need no not now "
    "of on one only or our out please re she should skill so some tell than thank thanks that the their "
    "them then there these they this those to up us use used user using ve want was we were what when "
    "where whether which who why will with would yes you your"
)
_STOP_WORDS = frozenset(_FILLER.split())


def words(text: str) -> list[str]:
    return [stem(word) for word in spelled_words(text)]


def spelled_words(text: str) -> list[str]:
    """Without filler words or bare numbers. Scripts without spaces give pairs of characters."""
    found = (pair or word for pair, word in _WORD.findall(text.casefold()))
    return [word for word in found if word not in _STOP_WORDS]


@functools.lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    import snowballstemmer

    return str(snowballstemmer.stemmer("english").stemWord(word))  # a stemmer cannot be shared by threads


def without_names(text: str) -> str:
    """Without ids, file names, and capitalised words other than a sentence's first."""
    kept, opening = [], True
    for piece in _PIECE.findall(text):
        if not _IDENTIFIER.search(piece) and (opening or piece == piece.lower()):
            kept.append(piece)
        opening = piece.endswith((".", "!", "?")) and piece not in ("Mr.", "Mrs.", "Ms.", "Dr.")
    return " ".join(kept)


def excerpt(request: str) -> str:
    """The two ends of a long request, where its instructions are. Between them is usually data."""
    half = _REQUEST_CHARACTERS // 2
    text = request if len(request) <= _REQUEST_CHARACTERS else f"{request[:half]} {request[1 - half :]}"
    return " ".join(text.encode(errors="replace").decode().split())
