"""Where a deployed agent's skills come from. Each source is checked for changes before every model call."""

import logging
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.skills import Library, Skill, SkillSet
from openclaw_skill.skills.folder import read_skill
from openclaw_skill.skills.library_file import LIBRARY_FILE
from openclaw_skill.skills.links import links_of
from openclaw_skill.skills.reading import named_apart, walk_skills
from openclaw_skill.skills.records import is_document, records_path

logger = logging.getLogger(__name__)

Stamp = tuple[int, ...] | None
# File clocks tick coarsely, so a file this new could change again and keep its stamp.
_SETTLING_NANOSECONDS = 50_000_000


class SkillSource(ABC):
    def __init__(self) -> None:
        self.problems: dict[str, str] = {}  # why each broken skill is left out, by its place

    @abstractmethod
    def read(self) -> SkillSet:
        """The skills as they are now: the same object as last time if nothing changed."""

    def is_stale(self, skills: Iterable[Skill]) -> bool:
        """A closer look than `read` can afford, at the few skills that are about to be used."""
        return False

    def _sound(self, found: dict[str, Skill | InputError]) -> SkillSet:
        """Leaves out what is broken, and reports each problem once."""
        skills: dict[str, Skill] = {}
        problems = {}
        for place, skill in found.items():
            try:
                if isinstance(skill, InputError):
                    raise skill.with_traceback(None)
                if skill.name in skills:
                    raise InputError(f"{place} repeats the name {skill.name}")
                links_of(skill)
                skills[skill.name] = skill
            except InputError as error:
                problems[place] = str(error)
                if self.problems.get(place) != str(error):
                    logger.warning("A skill is left out: %s", error)
        self.problems = problems
        return SkillSet(skills.values())


class FixedSkills(SkillSource):
    def __init__(self, skills: Iterable[Skill]) -> None:
        super().__init__()
        given = list(skills)
        if not all(isinstance(skill, Skill) for skill in given):
            raise InputError("skills must be one folder, a library, a LangGraph store, or Skill objects")
        self._skills = self._sound({f"skill {number}": skill for number, skill in enumerate(given, 1)})

    def read(self) -> SkillSet:
        return self._skills


class FolderSkills(SkillSource):
    """A SKILL.md file, a skill's folder, a folder of skills, or a library.

    Every call looks at each folder that may hold skills and each SKILL.md, and at the other files of the
    skills in use.
    """

    def __init__(self, path: str | Path) -> None:
        super().__init__()
        self._root = Path(path).expanduser().absolute()
        self._watched: dict[str, Stamp] = {}
        self._read: dict[str, tuple[dict[str, Stamp], Skill | InputError]] = {}
        self._skills = SkillSet()
        self._places: dict[str, str] = {}

    def read(self) -> SkillSet:
        if self._watched and _unchanged(self._watched):
            return self._skills
        database = self._root / LIBRARY_FILE
        self._watched = _stamps([self._root, database])
        try:
            found = self._from_folders()
        except FileNotFoundError:  # a skill is being replaced at this moment
            self._watched = {}
            return self._skills
        if not database.is_file():  # there, a folder stands for the stored skill of its name
            found = _named_apart(found)
        self._places = {s.name: place for place, s in reversed(found.items()) if isinstance(s, Skill)}
        if database.is_file():
            found = self._with_library(found)
        if (skills := self._sound(found)) != self._skills:
            self._skills = skills
        return self._skills

    def is_stale(self, skills: Iterable[Skill]) -> bool:
        entries = (self._read.get(self._places.get(skill.name, "")) for skill in skills)
        if all(_unchanged(entry[0]) for entry in entries if entry):
            return False
        self._watched = {}
        return True

    def _with_library(self, found: dict[str, Skill | InputError]) -> dict[str, Skill | InputError]:
        """What is broken, or repeats a name, is kept from the library, which would refuse it all."""
        saved = {p: s for p, s in found.items() if isinstance(s, Skill) and self._places[s.name] == p}
        rest = {place: skill for place, skill in found.items() if place not in saved}
        try:
            return {skill.name: skill for skill in Library(self._root).skills_with(saved.values())} | rest
        except InputError as error:
            self._watched = {}  # it may only have been busy
            return {str(self._root): error}

    def _from_folders(self) -> dict[str, Skill | InputError]:
        if not self._root.exists():
            return {str(self._root): InputError(f"there is no skill at {self._root}")}
        documents = [self._root] if self._root.is_file() else []
        for folder, document in walk_skills(self._root):
            if document:
                documents.append(document)
            else:
                self._watched = _stamps([folder]) | self._watched
        self._watched = _stamps(documents) | self._watched
        self._read = {str(document): self._entry(document) for document in documents}
        for stamps, skill in self._read.values():
            if isinstance(skill, InputError):
                self._watched |= stamps  # the fault may be in any of its files
        return {place: skill for place, (_, skill) in self._read.items()}

    def _entry(self, document: Path) -> tuple[dict[str, Stamp], Skill | InputError]:
        if (known := self._read.get(str(document))) and _unchanged(known[0]):
            return known
        others = [document.parent, *document.parent.rglob("*")] if is_document(document.name) else []
        stamps = _stamps([document, records_path(document), *others])
        try:
            links_of(skill := read_skill(document))
            return stamps, skill
        except InputError as error:
            return stamps, error


def _named_apart(found: dict[str, Skill | InputError]) -> dict[str, Skill | InputError]:
    """As `load_skills` names them, so that what was measured is what is deployed."""
    skills = named_apart({Path(place): skill for place, skill in found.items() if isinstance(skill, Skill)})
    broken = {place: error for place, error in found.items() if isinstance(error, InputError)}
    return {**{str(document): skill for document, skill in skills.items()}, **broken}


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116 (twice as fast, and called many times on every turn)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def _stamps(paths: Iterable[Path]) -> dict[str, Stamp]:
    """Stamps to compare with later. One that cannot be trusted yet is empty, and so never matches."""
    now, found = time.time_ns(), {str(path): _stamp(str(path)) for path in paths}
    return {
        path: () if stamp and abs(now - stamp[0]) < _SETTLING_NANOSECONDS else stamp
        for path, stamp in found.items()
    }


def _unchanged(stamps: dict[str, Stamp]) -> bool:
    return list(map(_stamp, stamps)) == list(stamps.values())
