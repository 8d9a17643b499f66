"""What the real selector makes of labelled requests."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from openclaw_skill.graphs.triggers.requests import Probe
from openclaw_skill.skills import Skill, SkillIndex
from openclaw_skill.skills.links import is_always_used, links_of


class Firing(NamedTuple):
    """A skill that a request got, or should have got."""

    skill: str
    request: str
    kind: Literal["right", "missed", "wrong"]


@dataclass(frozen=True)
class TriggerCounts:
    """Of pairs of a request and a skill."""

    right: int
    missed: int
    wrong: int

    @classmethod
    def of(cls, firings: Iterable[Firing]) -> Self:
        kinds = [firing.kind for firing in firings]
        return cls(kinds.count("right"), kinds.count("missed"), kinds.count("wrong"))

    @property
    def errors(self) -> int:
        return self.missed + self.wrong

    @property
    def precision(self) -> float | None:
        return self.right / (self.right + self.wrong) if self.right + self.wrong else None

    @property
    def recall(self) -> float | None:
        return self.right / (self.right + self.missed) if self.right + self.missed else None

    def to_json(self) -> dict[str, float | None]:
        return {**vars(self), "errors": self.errors, "precision": self.precision, "recall": self.recall}


def left_alone(skills: Iterable[Skill]) -> dict[str, str]:
    """The skills that no description selects, each with what does."""
    reasons = {}
    for skill in skills:
        if skill.manual_only:
            reasons[skill.name] = "manual-only"
        elif is_always_used(skill):
            reasons[skill.name] = "always used"
        elif any(link.group for link in links_of(skill).values()):
            reasons[skill.name] = "selected by its record"
    return reasons


def firings(skills: Sequence[Skill], probes: Sequence[Probe]) -> list[Firing]:
    return [firing for each in firings_by_request(skills, probes) for firing in each]


def firings_by_request(skills: Sequence[Skill], probes: Sequence[Probe]) -> Iterator[list[Firing]]:
    """A skill that is left alone counts only for the requests that name it."""
    index, fixed = SkillIndex(skills), left_alone(skills)
    index.prepare(probe.request for probe in probes)
    for probe in probes:
        chosen = [skill.name for skill in index.select(probe.request)]
        is_exact = bool(probe.should) or not probe.should_not
        found = [
            Firing(name, probe.request, "right" if name in chosen else "missed") for name in probe.should
        ]
        yield found + [
            Firing(name, probe.request, "wrong")
            for name in chosen
            if name in probe.should_not or (is_exact and name not in probe.should and name not in fixed)
        ]


def by_skill(found: Iterable[Firing]) -> dict[str, list[Firing]]:
    """Any name can be looked up."""
    groups = defaultdict(list)
    for firing in found:
        groups[firing.skill].append(firing)
    return groups
