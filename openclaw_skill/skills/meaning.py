"""Ranks skills by what they say: the embedding model's cosine, plus a little for the words in common.

A skill's score for a request does not depend on any other skill.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from openclaw_skill.skills.encoder import DIMENSIONS, Vectors, dots, encoder
from openclaw_skill.skills.profiles import THREADS, profiles_of, word_id
from openclaw_skill.skills.ranking import Match, best_matches
from openclaw_skill.skills.skill import Skill
from openclaw_skill.skills.words import excerpt, spelled_words, stem

LEAST_SCORE = 0.32
_SENTENCE_SHARE = 0.3  # of the cosine is the best sentence's, since descriptions list several uses
_USUAL_WORDS = 6  # a longer request shares more words by chance
_END_CHARACTERS = 200
_BATCH, _RECENT = 1000, 4096
# Requests' vectors are never written to disk, since text can be read back from them.
_prepared: dict[str, Vectors] = {}


class MeaningRanker:
    def __init__(self, skills: Sequence[Skill]) -> None:
        profiles = profiles_of(skills)
        self.readable = [number for number, profile in enumerate(profiles) if profile.vectors]
        profiles = [profiles[number] for number in self.readable]
        vectors = [np.frombuffer(each.vectors, "<f4").reshape(-1, DIMENSIONS) for each in profiles]
        self._wholes = np.array([each[0] for each in vectors])
        self._descriptions = [each[1] for each in vectors]
        self._sentences = np.concatenate([np.empty((0, DIMENSIONS), "<f4"), *(each[2:] for each in vectors)])
        self._first_sentences = np.cumsum([0, *(len(each) - 2 for each in vectors)])[:-1]
        ids = np.frombuffer(b"".join(each.word_ids for each in profiles), "<u4")
        order = np.argsort(ids)
        self._word_ids = ids[order]
        self._weights = np.frombuffer(b"".join(each.word_weights for each in profiles), "<f4")[order]
        lengths = [len(each.word_ids) // ids.itemsize for each in profiles]
        self._holders = np.repeat(np.arange(len(profiles), dtype=np.int32), lengths)[order]

    def search(self, request: str, limit: int, least: float = LEAST_SCORE) -> list[Match]:
        if not self.readable:
            return []
        views = _prepared[request] if request in _prepared else _recent_vectors(request)
        cosines = functools.reduce(np.maximum, map(self._cosines, views))
        # Rounded, so that ties stay ties wherever in the matrix a skill is.
        scores = (cosines + self._shared_words(request)).round(4)
        matches = best_matches(scores, scores >= least, limit)
        return [Match(self.readable[match.document], match.score) for match in matches]

    def overlaps(self, least: float) -> list[tuple[int, int, float]]:
        """Pairs of skills with the cosine of their descriptions."""
        vectors, numbers, pairs = np.array(self._descriptions), self.readable, []
        for start in range(0, len(vectors), _BATCH):
            cosines = np.triu(vectors[start : start + _BATCH] @ vectors.T, start + 1)
            for row, column in np.argwhere(cosines >= least):
                pairs.append((numbers[start + row], numbers[column], float(cosines[row, column])))
        return pairs

    def _cosines(self, view: Vectors) -> Vectors:
        sentence = np.maximum.reduceat(dots(self._sentences, view), self._first_sentences)
        return np.asarray((1 - _SENTENCE_SHARE) * dots(self._wholes, view) + _SENTENCE_SHARE * sentence)

    def _shared_words(self, request: str) -> Vectors:
        """Without the weightiest. One word in common is often chance, and the cosine has counted it."""
        ids, rarities = _asked_words(request)
        total, weightiest = np.zeros((2, len(self.readable)), np.float32)
        starts, ends = (self._word_ids.searchsorted(ids, side).tolist() for side in ("left", "right"))
        for start, end, rarity in zip(starts, ends, rarities, strict=True):
            if start == end:
                continue
            holders, weights = self._holders[start:end], rarity * self._weights[start:end]
            total[holders] += weights
            weightiest[holders] = np.maximum(weightiest[holders], weights)
        return np.asarray((total - weightiest) / math.sqrt(max(1, len(ids) / _USUAL_WORDS)))


class RequestRanker:
    """The search the other way round: which of some requests a skill is most like."""

    def __init__(self, requests: Sequence[str]) -> None:
        texts = list(map(excerpt, requests))
        prepare(texts)
        self._ends = np.array([_prepared[text][[0, -1]] for text in texts]).reshape(-1, DIMENSIONS)
        self._count = len(texts)
        self._unread = [number for number, text in enumerate(texts) if not encoder().can_read(text)]

    def nearest(self, skill: Skill, limit: int) -> list[int]:
        """By their places. Words decide what the model cannot read, so none of that is ruled out."""
        [profile] = profiles_of([skill])
        if not profile.vectors or self._count <= limit:
            return list(range(self._count))
        vectors = np.frombuffer(profile.vectors, "<f4").reshape(-1, DIMENSIONS)
        cosines = (self._ends @ vectors.T).reshape(self._count, -1).max(axis=1)
        return [*np.argpartition(-cosines, limit)[:limit].tolist(), *self._unread]


def prepare(requests: Iterable[str]) -> None:
    """Embed many requests on several cores, and keep them for the life of the process."""
    new = list({request for request in requests if request not in _prepared})
    with ThreadPoolExecutor(THREADS) as pool:
        for start in range(0, len(new), _BATCH):  # so that an interruption need not wait for all
            batch = new[start : start + _BATCH]
            _prepared.update(zip(batch, pool.map(_vectors, batch), strict=True))


@functools.lru_cache(maxsize=_RECENT)  # mending a folder ranks the same requests again after each change
def _asked_words(request: str) -> tuple[NDArray[np.uint32], list[float]]:
    rarity = encoder().rarity
    asked = {word_id(stem(word)): rarity(word) for word in spelled_words(request)}
    return np.array(list(asked), np.uint32), list(asked.values())


def _vectors(request: str) -> Vectors:
    """A long request has one for each end, so that the data between them does not drown what is asked."""
    if len(request) > 2 * _END_CHARACTERS:
        request = " ".join(piece for piece in request.split() if any(map(str.isalpha, piece)))
    ends = [request[:_END_CHARACTERS], request[-_END_CHARACTERS:]]
    return np.array(list(map(encoder().vector, ends if len(request) > 2 * _END_CHARACTERS else [request])))


_recent_vectors = functools.lru_cache(maxsize=1024)(_vectors)
