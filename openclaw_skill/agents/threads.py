"""Where skills go in a thread of several requests, so that what a model has read stays as it was.

Providers cache by prefix, and Claude keeps its thinking only behind unchanged text. So the first request's
skills are in the system prompt, and a later one's are in front of that request. Replies record their skills.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from langchain_core.messages import BaseMessage

from openclaw_skill.agents.chooser import is_request, versions_of
from openclaw_skill.skills import Skill
from openclaw_skill.skills.room import FIRM_ROOM, size_of

RECORD = _SKILLS, _ROOMS = "skills", "skill_rooms"  # in a reply's `response_metadata`


@dataclass(frozen=True)
class Addition:
    place: int | None  # of the request that it precedes, or None for the system prompt
    skills: Sequence[Skill]
    note: str = ""  # on skills that were shown before


def record_of(skills: Sequence[Skill]) -> dict[str, object]:
    rooms = {skill.name: skill.room for skill in skills if skill.room is not None}
    return {_SKILLS: versions_of(skills), **({_ROOMS: rooms} if rooms else {})}


def additions_to(
    messages: Sequence[BaseMessage],
    current: Sequence[Skill],
    look_up: Callable[[Collection[str]], Mapping[str, Skill]],
) -> list[Addition]:
    """An earlier request's skills are shown as they are now, so edits and deletions reach every thread."""
    places = [place for place, message in enumerate(messages) if is_request(message)]
    records = {
        start: record for start, end in pairwise(places) if (record := _record_in(messages[start + 1 : end]))
    }
    if not records:
        return [Addition(None, current)]
    known = look_up({name for record in records.values() for name in record.get(_SKILLS, ())})
    uses = {place: _recorded(record, known) for place, record in records.items()} | {places[-1]: current}
    additions: list[Addition] = []
    before: Sequence[Skill] = ()
    for number, (place, skills) in enumerate(uses.items()):
        shown = [skill for addition in additions for skill in addition.skills]
        if sum(skill.room or size_of(skill) for skill in _besides(shown, skills)) > FIRM_ROOM:
            additions, shown, before = [], [], ()  # too much that no longer applies: better to start afresh
        new = _besides(skills, shown)
        note = _note(dropped=_besides(before, skills), resumed=_besides(skills, [*before, *new]))
        additions.append(Addition(place if number else None, new, note))
        before = skills
    return additions


def _record_in(answer: Sequence[BaseMessage]) -> Mapping[str, Any] | None:
    """None for a history that the caller brought, and for a path, whose stages each showed another skill."""
    if any(message.type == "human" for message in answer):
        return None
    return next((m.response_metadata for m in reversed(answer) if _SKILLS in m.response_metadata), None)


def _recorded(record: Mapping[str, Any], known: Mapping[str, Skill]) -> list[Skill]:
    skills, rooms = (known[name] for name in record.get(_SKILLS, ()) if name in known), record.get(_ROOMS, {})
    return [skill.within(rooms[skill.name]) if skill.name in rooms else skill for skill in skills]


def _besides(skills: Sequence[Skill], others: Sequence[Skill]) -> list[Skill]:
    names = {skill.name for skill in others}
    return [skill for skill in skills if skill.name not in names]


def _note(dropped: Sequence[Skill], resumed: Sequence[Skill]) -> str:
    lines = [f"[The earlier instructions for this no longer apply: {skill.description}]" for skill in dropped]
    lines += [f"[The earlier instructions for this apply again: {skill.description}]" for skill in resumed]
    return "\n".join(lines)
