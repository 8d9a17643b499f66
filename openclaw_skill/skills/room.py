"""How much of a prompt the skills may take that were only ranked, and so may not fit the request at all."""

from collections.abc import Sequence

from openclaw_skill.skills.provenance import PROVEN_WITH
from openclaw_skill.skills.skill import Skill

# In bytes of UTF-8, which follow tokens in any script better than characters do.
DOUBTFUL_ROOM, FIRM_ROOM = 12_000, 40_000
_LEAST_ROOM = 1_500
_FRAME = 200  # a skill's heading, and the sentence before its files' names


def within_room(skills: Sequence[Skill], room: int) -> list[Skill]:
    """The first skill has most of the room. One that has been proven is never shortened."""
    fitted = []
    for number, skill in enumerate(skills, 1):
        share = room - sum(min(_LEAST_ROOM, _size(later)) for later in skills[number:])
        is_whole = _size(skill) <= share or PROVEN_WITH in skill.metadata
        fitted.append(skill if is_whole else skill.within(share))
        room -= min(share, _size(skill))
    return fitted


def _size(skill: Skill) -> int:
    names = sum(len(path.encode(errors="replace")) + len(", ") for path in skill.files)
    texts = len(skill.body.encode(errors="replace")) + sum(map(len, skill.references.values()))
    return _FRAME + names + texts
