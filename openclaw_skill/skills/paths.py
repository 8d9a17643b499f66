"""The paths that a set of skills forms, and those whose scope holds a request."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from openclaw_skill.skills.links import Membership
from openclaw_skill.skills.scope import Scope, marks
from openclaw_skill.skills.skill import Skill


@dataclass(frozen=True)
class SkillPath:
    skills: list[Skill]  # the members that are present, in order
    group: str
    scope: Scope | None
    requests: list[str]  # format 1 only


def paths_of(skills: Iterable[Skill], links: Mapping[str, Mapping[str, Membership]]) -> list[SkillPath]:
    """`links` is by skill name."""
    members: dict[str, list[tuple[Membership, Skill]]] = defaultdict(list)
    for skill in skills:
        for path, link in links[skill.name].items():
            members[path].append((link, skill))
    return [
        SkillPath(
            [skill for _, skill in sorted(steps, key=lambda step: step[0].step)],
            steps[0][0].group,
            next((link.scope for link, _ in steps if link.scope), None),
            list(dict.fromkeys(text for link, _ in steps for text in link.requests)),
        )
        for _, steps in sorted(members.items())
    ]


class ScopeIndex:
    def __init__(self, paths: Iterable[SkillPath]) -> None:
        self._paths = [(path, path.scope) for path in paths if path.scope]
        self._lengths = [math.hypot(*scope.shares.values()) or 1 for _, scope in self._paths]
        self._open = [number for number, (_, scope) in enumerate(self._paths) if not scope.least]
        self._postings: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for number, (_, scope) in enumerate(self._paths):
            for mark, share in scope.shares.items():
                self._postings[mark].append((number, share))

    def best(self, request: str) -> dict[str, SkillPath]:
        """For each group, the path most like the request among those that have it in scope."""
        overlaps: dict[int, float] = defaultdict(float, dict.fromkeys(self._open, 0))
        for mark in sorted(marks(request)) if self._postings else ():
            for number, share in self._postings.get(mark, ()):
                overlaps[number] += share
        fitting = [number for number, overlap in overlaps.items() if overlap >= self._paths[number][1].least]
        best: dict[str, SkillPath] = {}
        for number in sorted(fitting, key=lambda n: (-round(overlaps[n] / self._lengths[n], 9), n)):
            best.setdefault(self._paths[number][0].group, self._paths[number][0])
        return best
