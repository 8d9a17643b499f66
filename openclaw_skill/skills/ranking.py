"""Rank documents for a request, by words or by embeddings. A document is several texts about one thing.

Scores only order the documents. Whether one fits at all is decided by its likeness to the request, which
does not depend on the other documents and must reach that document's value in `least`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from openclaw_skill.skills.encoder import dots, unit

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

Document = Sequence[str]

_K1, _B = 1.2, 0.75
# Embedding models differ in how alike they find unrelated texts. These show where a model's zero is.
_UNRELATED = (
    "The heron stood in the shallows until dusk.",
    "Could you hum the second verse again?",
    "Knead the dough and leave it overnight.",
    "Who won the marathon in 1984?",
    "Glaciers carve valleys over many centuries.",
    "I would like a window seat, thank you.",
)


class Match(NamedTuple):
    document: int
    score: float  # comparable within one search


class WordRanker:
    """BM25 over sets of words. Likeness is the cosine between the request and a typical text."""

    def __init__(self, documents: Sequence[Sequence[Set[str]]], least: Sequence[float]) -> None:
        postings: dict[str, list[tuple[int, int]]] = defaultdict(list)
        lengths, typical = np.zeros(len(documents)), np.ones(len(documents))
        for number, texts in enumerate(documents):
            counts = Counter(word for text in texts for word in text)
            lengths[number] = counts.total()
            typical[number] = max(1, counts.total() / max(1, len(texts)))
            for word, count in counts.items():
                postings[word].append((number, count))
        damping = _K1 * (1 - _B + _B * lengths / max(1, lengths.sum() / max(1, len(documents))))
        self._typical, self._least = typical, np.array(least)
        self._postings: dict[str, tuple[NDArray[np.intp], NDArray[np.float64]]] = {}
        for word, rows in postings.items():
            numbers, frequency = np.array(rows, dtype=np.intp).T.copy()
            rarity = math.log(1 + (len(documents) - len(rows) + 0.5) / (len(rows) + 0.5))
            self._postings[word] = numbers, rarity * frequency * (_K1 + 1) / (frequency + damping[numbers])

    def search(self, request: Set[str], limit: int, among: NDArray[np.intp] | None = None) -> list[Match]:
        asked = sorted(request)  # sums in one order, so that ties stay ties
        hits = [self._postings[word] for word in asked if word in self._postings]
        if not hits:
            return []
        numbers, weights = (np.concatenate(column) for column in zip(*hits, strict=True))
        shared = np.bincount(numbers, minlength=len(self._typical))
        likeness = shared / np.sqrt(len(asked) * self._typical)
        fits = likeness >= self._least
        if among is not None:
            fits &= np.isin(np.arange(len(fits)), among)
        return best_matches(np.bincount(numbers, weights, len(self._typical)), fits, limit)


class EmbeddingRanker:
    """The cosine between a request and the mean of a document's texts, above that of unrelated texts."""

    def __init__(
        self, documents: Sequence[Document], least: Sequence[float], embeddings: "Embeddings"
    ) -> None:
        texts = list(dict.fromkeys([*_UNRELATED, *(text for document in documents for text in document)]))
        vectors = dict(zip(texts, unit(np.array(embeddings.embed_documents(texts), np.float32)), strict=True))
        self._embeddings, self._least = embeddings, np.array(least)
        self._means = unit(np.array([sum(vectors[text] for text in document) for document in documents]))
        self._zero = (self._means @ np.array([vectors[text] for text in _UNRELATED]).T).max(axis=1)

    def search(self, request: str, limit: int) -> list[Match]:
        cosine = dots(self._means, unit(np.array(self._embeddings.embed_query(request), np.float32)))
        likeness = (cosine - self._zero) / np.maximum(1 - self._zero, 1e-6)
        return best_matches(likeness, likeness >= self._least, limit)


def best_matches(scores: NDArray[np.number], fits: NDArray[np.bool_], limit: int) -> list[Match]:
    """Ties go to the earlier document."""
    scores = np.where(fits, scores, -np.inf)
    matches: list[Match] = []
    while len(matches) < limit and scores[best := int(scores.argmax())] > -np.inf:
        matches.append(Match(best, float(scores[best])))
        scores[best] = -np.inf
    return matches
