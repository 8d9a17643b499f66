"""Which requests a skill is for, as hashes of words. A scope decides alone, whatever other skills exist."""

import functools
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from statistics import pstdev

from pydantic import BaseModel, ConfigDict

from openclaw_skill.fingerprint import digest
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.skills.words import excerpt, spelled_words, stem, without_names, words

_EXTENSION = re.compile(r"(?<=\w\.)[a-z][a-z0-9]{1,2}\b")  # a file's kind is not private, unlike its name
_MOST_REQUESTS = 1000
_MOST_WORDS = 300
_TOPIC_WORDS = 10
_LOOSE_SHARE = 0.4  # of a request's own overlap, where there is nothing to calibrate on
_OUTLIERS = 0.005  # the share of known requests that a scope may miss
# Fewer requests than this say too little about the next one, unless all of them have common words.
_MANY_REQUESTS, _FIRM_OVERLAP = 40, 0.5


class Scope(BaseModel):
    """A request's overlap is the sum of the `shares` of its words. It is in scope from `least` upwards."""

    model_config = ConfigDict(frozen=True)

    shares: dict[str, float]  # by a word's mark: the share of the requests that held it
    least: float  # 0: every request


def marks(text: str) -> frozenset[str]:
    return frozenset(map(_mark, words(text)))


def plain_marks(text: str) -> frozenset[str]:
    """For a text that stands alone, where no recurrence shows which words are nobody's own."""
    return marks(" ".join([without_names(text), *_EXTENSION.findall(text)]))


def scope_like(requests: Iterable[str], scrub: Scrubber | None = None) -> Scope:
    """For requests that resemble these few."""
    texts = _scrubbed(list(requests), scrub)
    recurring = {mark for mark, n in Counter(m for text in texts for m in marks(text)).items() if n > 1}
    known = [plain_marks(text) | (marks(text) & recurring) for text in texts]
    shares = _shares(Counter(mark for each in known for mark in each), len(known), 1)
    lowest = min(filter(None, (_overlap(each, shares) for each in known)), default=1)
    return Scope(shares=shares, least=round(_LOOSE_SHARE * lowest, 4))


def calibrated_scope(train: Sequence[str], val: Sequence[str] = (), scrub: Scrubber | None = None) -> Scope:
    """The words that recur in `train`, and a threshold well below what unseen requests of its kind reach.

    Each train request is scored as if it had been left out. If some would be missed, every request is in
    scope, since a lost gain costs more than a needless skill.
    """
    known = [marks(text) for text in _scrubbed(train, scrub)]
    unseen = [marks(text) for text in _scrubbed(val, scrub)]
    if len(known) < 2:
        loose = scope_like(train, scrub)
        fits = loose.shares and all(_overlap(each, loose.shares) >= loose.least for each in unseen)
        return loose if fits else Scope(shares=loose.shares, least=0)
    counts, others = Counter(mark for each in known for mark in each), len(known) - 1
    shares = _shares(counts, len(known), 2)
    left_out = {mark: (counts[mark] - 1) / others for mark in shares if counts[mark] > min(2, others)}
    overlaps = sorted([*(_overlap(each, left_out) for each in known), *(_overlap(e, shares) for e in unseen)])
    lowest = overlaps[int(_OUTLIERS * len(overlaps))]
    if len(overlaps) < _MANY_REQUESTS and lowest < _FIRM_OVERLAP:
        return Scope(shares=shares, least=0)
    # The margin is from a fifth, for many requests that are much alike, to a half.
    least = max(0.5 * lowest, min(lowest - 2 * pstdev(overlaps), 0.8 * (1 - 1 / len(overlaps)) * lowest))
    return Scope(shares=shares, least=round(least, 4))


def topic_words(requests: Sequence[str], scrub: Scrubber | None = None) -> list[str]:
    """Ordinary words that many of the requests share, which can be shown without quoting anybody."""
    texts = _scrubbed(requests, scrub)
    spelled = [{stem(word): word for word in spelled_words(without_names(text))} for text in texts]
    counts = Counter(root for each in spelled for root in each)
    spelling = {root: word for each in reversed(spelled) for root, word in each.items()}
    enough = max(3, len(texts) / 5)
    return [spelling[root] for root, count in counts.most_common(_TOPIC_WORDS) if count >= enough]


def _scrubbed(requests: Sequence[str], scrub: Scrubber | None) -> list[str]:
    """Different requests, evenly drawn. Copies of one request do not make its words common."""
    distinct, scrub = list(dict.fromkeys(requests)), scrub or Scrubber()
    drawn = [excerpt(request) for request in distinct[:: math.ceil(len(distinct) / _MOST_REQUESTS) or 1]]
    for text in drawn:
        scrub.read(text)
    return [scrub(text, placeholder=" ") for text in drawn]


def _shares(counts: Counter[str], requests: int, fewest: int) -> dict[str, float]:
    commonest = sorted(counts, key=lambda mark: (-counts[mark], mark))[:_MOST_WORDS]
    return {mark: round(counts[mark] / requests, 3) for mark in commonest if counts[mark] >= fewest}


def _overlap(asked: Set[str], shares: Mapping[str, float]) -> float:
    return math.fsum(shares.get(mark, 0) for mark in asked)


@functools.lru_cache(maxsize=100_000)
def _mark(word: str) -> str:
    return digest(word)[:6]
