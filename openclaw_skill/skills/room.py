"""How much of a prompt the skills may take that were only ranked, and so may not fit the request at all."""

from collections.abc import Sequence

from openclaw_skill.skills.links import links_of
from openclaw_skill.skills.skill import Skill

# In bytes of UTF-8, which follow tokens in any script better than characters do.
DOUBTFUL_ROOM, FIRM_ROOM = 12_000, 40_000
FRAME = 300  # a skill's heading, and the sentences about its files
NAMES_ROOM = 600
_LEAST_ROOM = 1_500
_BASE_DIR = 70  # the most that `{baseDir}` grows by


def within_room(skills: Sequence[Skill], room: int) -> list[Skill]:
    """The first skill has most of the room. One with a record is never shortened."""
    fitted = []
    for number, skill in enumerate(skills, 1):
        size = size_of(skill)
        share = room - sum(min(_LEAST_ROOM, size_of(later)) for later in skills[number:])
        fitted.append(skill if size <= share or links_of(skill) else skill.within(share))
        room -= min(share, size)
    return fitted


def size_of(skill: Skill) -> int:
    """The most that a prompt can show of it."""
    names = sum(byte_count(f"## {path}\n\n") for path in skill.files)
    return FRAME + _body_size(skill) + names + sum(map(len, skill.references.values()))


def is_cut(skill: Skill) -> bool:
    """Whether even its body is more than it has room for."""
    names = min(NAMES_ROOM, byte_count(", ".join(skill.files)))
    return skill.room is not None and FRAME + _body_size(skill) + names > skill.room


def start_of(text: str, room: int) -> str:
    """Up to the last line or word that fits."""
    if byte_count(text) <= room:
        return text
    start = text.encode(errors="replace")[:room].decode(errors="ignore")
    ends = (end for end in (start.rfind("\n"), start.rfind(" ")) if end > len(start) // 2)
    return start[: next(ends, None)]


def byte_count(text: str) -> int:
    return len(text.encode(errors="replace"))


def _body_size(skill: Skill) -> int:
    return byte_count(skill.body) + _BASE_DIR * skill.body.count("{baseDir}")
