"""The skills that a user's agent has, as one job sees them: each source is read once."""

import asyncio
import threading
import uuid
from collections.abc import Callable
from pathlib import Path

from langgraph.func import entrypoint
from langgraph.store.base import BaseStore
from langsmith import tracing_context

from openclaw_skill.agents.sources import SkillSource
from openclaw_skill.agents.store_skills import StoreSkills
from openclaw_skill.errors import InputError
from openclaw_skill.skills import SkillIndex, SkillSet

Place = Path | SkillSource  # a folder is one place, however many nodes read it
Reader = Callable[[], SkillSet]
_reading = threading.Lock()  # not an attribute, since an agent may be sent to another machine


class Holdings:
    def __init__(self) -> None:
        self.names: set[str] = set()
        self._surveyed: dict[Place, SkillSet] = {}
        self._late_folders: dict[Path, SkillSet] = {}

    @property
    def skills(self) -> SkillSet:
        """Two nodes may have different skills of one name, and then both are here."""
        distinct = {(s.name, s.version): s for skills in self._surveyed.values() for s in skills}
        return SkillSet(distinct[key] for key in sorted(distinct))

    @property
    def lone(self) -> SkillSet:
        return SkillSet(
            one[0] for one in self._surveyed.values() if len(one) == 1 and SkillIndex(one).is_lone
        )

    def survey(self, place: Place, read: Reader, store: BaseStore | None) -> object:
        """Read a source before any rollout, and return what stands for it in the agent's identity."""
        if place not in self._surveyed:
            try:
                skills = _in_graph(read, store) if isinstance(place, StoreSkills) else read()
            except (InputError, asyncio.InvalidStateError):  # only a rollout can reach that store
                return uuid.uuid4().hex
            self._surveyed[place] = skills
            self.names.update(skill.name for skill in skills)
        return sorted(skill.version for skill in self._surveyed[place])

    def at(self, place: Place, read: Reader) -> SkillSet:
        if place in self._surveyed:
            return self._surveyed[place]
        if not isinstance(place, Path):
            return read()
        with _reading:
            if place not in self._late_folders:
                self._late_folders[place] = read()
            return self._late_folders[place]


def _in_graph(read: Reader, store: BaseStore | None) -> SkillSet:
    """`StoreSkills()` reads the store of the graph that is running."""
    found: list[SkillSet] = []
    with tracing_context(enabled=False):
        entrypoint(store=store)(lambda _: found.append(read())).invoke(0)
    return found[0]
