"""Finds the paths whose scope holds a request."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from openclaw_skill.skills.paths import SkillPath
from openclaw_skill.skills.scope import marks

_NO_HITS = np.empty((0, 3))


class ScopeIndex:
    """A path that was linked by hand has no calibrated threshold, so it needs `likeness`, a cosine."""

    def __init__(self, paths: Iterable[SkillPath], likeness: float) -> None:
        scoped = [(path, path.scope) for path in paths if path.scope]
        self._paths, self._likeness = [path for path, _ in scoped], likeness
        self._least = np.array([scope.least for _, scope in scoped])
        self._typical = np.array([sum(scope.shares.values()) + path.withheld for path, scope in scoped])
        self._by_hand = np.array([not path.group for path in self._paths])
        self._groups = np.unique([path.group for path in self._paths], return_inverse=True)[1]
        # Among rivals, a word that few of them have says most.
        rivals = Counter(path.group for path in self._paths)
        holders = Counter((path.group, mark) for path, scope in scoped for mark in scope.shares)
        postings: dict[str, list[tuple[int, float, float]]] = defaultdict(list)
        for number, (path, scope) in enumerate(scoped):
            norm = math.hypot(*scope.shares.values())
            for mark, share in scope.shares.items():
                rarity = math.log(1 + rivals[path.group] / holders[path.group, mark])
                postings[mark].append((number, share, rarity * share / norm))
        self._postings = {mark: np.array(rows) for mark, rows in postings.items()}

    def best(self, request: str) -> dict[str, SkillPath]:
        """For each group, the path most like the request among those that have it in scope."""
        asked = sorted(marks(request))  # sums in one order, so that ties stay ties
        hits = np.concatenate([_NO_HITS, *(self._postings.get(mark, _NO_HITS) for mark in asked)])
        shared, overlap, score = (
            np.bincount(hits[:, 0].astype(int), weights, len(self._paths))
            for weights in (None, hits[:, 1], hits[:, 2])
        )
        alike = shared >= np.maximum(1, self._likeness * np.sqrt(len(asked) * self._typical))
        fitting = np.flatnonzero(np.where(self._by_hand, alike, overlap >= self._least))
        ranked = fitting[np.argsort(-score[fitting], kind="stable")]
        winners = ranked[np.unique(self._groups[ranked], return_index=True)[1]]
        return {self._paths[number].group: self._paths[number] for number in winners}
