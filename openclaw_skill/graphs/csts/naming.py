"""A skill's name and description: all that an agent reads before it chooses the skill."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.skills.skill import MAX_DESCRIPTION
from openclaw_skill.skills.words import excerpt, spelled_words, without_names, words
from openclaw_skill.tasks.transcript import shorten

_TITLE_WORDS = 4
_PATTERN_CHARACTERS = 240
_GAP = "..."
_PIECE = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*'|`[^`]*`)(?!\w)\S*|\S+""")  # a quotation is one piece
_FILE = re.compile(r"[^@]*\w\.[a-z][a-z0-9]{1,3}\W*")
_OPENING = re.compile(r"^(?:use (?:it |this |this skill )?)?(?:when|whenever|if) ", re.IGNORECASE)


def title_of(text: str, scrub: Scrubber) -> str:
    return " ".join(spelled_words(without_names(scrub(text, placeholder=" ")))[:_TITLE_WORDS])


def pattern_of(request: str, others: Sequence[str], scrub: Scrubber) -> str:
    """A request without what is particular to it: "Save the lines of a file that contain ... to a file".

    Names and values go, and so does each word that half of `others` lack. Empty if too little is left.
    """
    text, others = excerpt(scrub(request, placeholder="0")), [*{*others} - {request}]
    counts = Counter(word for other in others for word in set(words(excerpt(other))))
    plain = set(without_names(text).split())

    def general(piece: str) -> str:
        common = not others or all(2 * counts[word] > len(others) for word in words(piece))
        if piece in plain and common and piece[0] not in "\"'`<":
            return piece
        return ("a file" if _FILE.fullmatch(piece) else _GAP) + ("," if piece.endswith((",", ".")) else "")

    pieces = [piece for piece, _ in groupby(map(general, _PIECE.findall(text)))]
    pattern = " ".join(pieces).replace("file a file", "file").replace(f"{_GAP} {_GAP}", _GAP)
    pattern = re.sub(r",$|(?<!\.)\.$", "", pattern)
    telling = len(words(pattern.replace("a file", ""))) >= max(1, pattern.count(_GAP) - 1)
    return shorten(pattern, _PATTERN_CHARACTERS) if telling else ""


def description(purpose: str, occasion: str, scrub: Scrubber) -> str:
    """What a skill does, and then when to use it. A staged agent is given it as its instruction."""
    occasion = _OPENING.sub("Use it when ", occasion.strip())
    sentences = (" ".join(scrub(part).split()) for part in (purpose, occasion))
    text = " ".join(_as_sentence(sentence) for sentence in sentences if sentence)
    return shorten(text, MAX_DESCRIPTION // 2)


def _as_sentence(text: str) -> str:
    return text[0].upper() + text[1:] + ("" if text[-1] in ".!?。" else ".")
