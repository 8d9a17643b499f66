"""The paths that a set of skills forms."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from openclaw_skill.skills.links import Membership
from openclaw_skill.skills.scope import Scope
from openclaw_skill.skills.skill import Skill


@dataclass(frozen=True)
class SkillPath:
    skills: list[Skill]  # the members that are present, in order
    group: str
    scope: Scope | None
    requests: list[str]  # format 1 only
    withheld: int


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
            max(link.withheld for link, _ in steps),
        )
        for _, steps in sorted(members.items())
    ]
