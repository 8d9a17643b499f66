"""Tries one new description at a time, at a cost that does not grow with the folder.

A skill's score for a request depends on no other skill, so a trial needs only the requests that the
description can win or lose, and the skills that compete for those.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from openclaw_skill.graphs.triggers.requests import Probe
from openclaw_skill.graphs.triggers.scoring import Firing, firings_by_request
from openclaw_skill.skills import Skill, SkillIndex

RIVALS = 16  # skills for each request
REACH = 64  # requests for each new description, besides those that its skill already competes for


class DescriptionTrials:
    """`skills` has every version that was kept. A request is known by its place in `probes`."""

    def __init__(self, skills: Sequence[Skill], probes: Sequence[Probe]) -> None:
        from openclaw_skill.skills.meaning import RequestRanker  # late, or every `optimize` would load NumPy

        self.skills, self._probes = {skill.name: skill for skill in skills}, probes
        self._manual = [skill.name for skill in skills if skill.manual_only]
        self._firings = dict(enumerate(firings_by_request(skills, probes)))
        self._requests, index = RequestRanker([probe.request for probe in probes]), SkillIndex(skills)
        self._rivals: dict[int, set[str]] = defaultdict(set)
        self._contested: dict[str, set[int]] = defaultdict(set)
        for place, probe in enumerate(probes):
            near = (skill.name for skill in index.nearest(probe.request, RIVALS))
            for name in {*near, *(firing.skill for firing in self._firings[place])}:
                self._enter(name, place)

    def errors(self, places: Iterable[int]) -> int:
        return _errors(self._firings[place] for place in places)

    def keep_if_better(self, version: Skill) -> None:
        contested = self._contested[version.name]
        own = [
            place
            for place in contested
            if any(one.skill == version.name and one.kind != "right" for one in self._firings[place])
        ]
        # Most versions mend none of their own skill's mistakes, which are quick to try.
        if not (own and self._improved(version, own)):
            return
        if improved := self._improved(version, contested.union(self._requests.nearest(version, REACH))):
            self.skills[version.name] = version
            self._firings |= improved
            for place in improved:
                self._enter(version.name, place)

    def _improved(self, version: Skill, places: Collection[int]) -> dict[int, list[Firing]]:
        """What these requests get with this version, if that has fewer errors. Otherwise nothing."""
        names = {version.name, *self._manual}.union(*(self._rivals[place] for place in places))
        skills = [version if name == version.name else self.skills[name] for name in names]
        after = firings_by_request(skills, [self._probes[place] for place in places])
        found = dict(zip(places, after, strict=True))
        return found if _errors(found.values()) < self.errors(places) else {}

    def _enter(self, name: str, place: int) -> None:
        self._rivals[place].add(name)
        self._contested[name].add(place)


def _errors(found: Iterable[Sequence[Firing]]) -> int:
    return sum(one.kind != "right" for each in found for one in each)
