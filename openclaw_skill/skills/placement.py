"""Where in a folder each skill belongs, so that a save never costs a skill that it did not grow from."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.skills.library_file import current_versions
from openclaw_skill.skills.provenance import (
    PROVEN_WITH,
    are_mostly_among,
    has_diverged,
    is_ancestor,
    shaping_tasks,
)
from openclaw_skill.skills.reading import UNREAD_WORK, SavedSkill, named_apart, read_saved, walk_skills
from openclaw_skill.skills.skill import Skill, free_name, skill_name

_NAME_LINE = re.compile(rb"^name:(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Placement:
    skill: Skill  # as it was given
    name: str
    folder: Path
    over: SavedSkill | None = None
    is_continuation: bool = True  # if not, what it replaces is archived first


class Shelf:
    """What a folder of skills holds now."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.saved: list[SavedSkill] = []
        self._by_name: defaultdict[str, list[SavedSkill]] = defaultdict(list)
        self._broken: dict[str, InputError] = {}
        self._stored = current_versions(root)
        for document in filter(None, (document for _, document in walk_skills(root, _is_foreign))):
            try:
                self.saved.append(read_saved(document))
            except InputError as error:
                self._broken |= dict.fromkeys(_names_in(document), error)
        for saved in sorted(self.saved, key=lambda saved: len(saved.folder.parts)):
            for name in {saved.skill.name, saved.records.namesake}:
                self._by_name[name].append(saved)
        as_loaded = named_apart({saved.document: saved.skill for saved in self.saved})
        for saved in self.saved:
            if (skill := as_loaded.get(saved.document, saved.skill)).name != saved.skill.name:
                self._by_name[skill.name].append(replace(saved, skill=skill, written_name=saved.skill.name))

    def place(self, skills: Sequence[Skill], *, overwrite: bool) -> list[Placement]:
        names = {skill.name for skill in skills}
        taken = {*names, *self._by_name, *self._broken, *self._stored}
        taken.update(entry.name for entry in self.root.glob("*"))
        placements = []
        for skill in skills:
            namesakes = [s for s in self._by_name[skill.name] if s.skill.name == skill.name]
            renamed = [s for s in self._by_name[skill.name] if s.skill.name not in names]
            placement = _over_relative(skill, [*namesakes, *renamed], overwrite)
            if not placement and namesakes and overwrite:
                placement = Placement(skill, skill.name, namesakes[0].folder, namesakes[0], False)
            placements.append(placement or self._anew(skill, bool(namesakes), taken, overwrite))
            taken.add(placements[-1].name)
        return placements

    def rivals(self, placements: Sequence[Placement]) -> list[SavedSkill]:
        """Our earlier skills for the same tasks. The new ones were never measured beside them."""
        fresh = [p.skill for p in placements if not (p.over and p.is_continuation)]
        fresh = [skill for skill in fresh if PROVEN_WITH in skill.metadata]
        company = {name for skill in fresh for name in skill.metadata[PROVEN_WITH].split()}
        tasks, kept = shaping_tasks(fresh), {placement.folder for placement in placements}
        return [
            saved
            for saved in (self.saved if tasks else ())
            if saved.folder not in kept and saved.skill.name not in company
            if are_mostly_among(shaping_tasks([saved.skill]), tasks) and saved.is_unchanged_export
        ]

    def _anew(self, skill: Skill, has_namesake: bool, taken: set[str], overwrite: bool) -> Placement:
        folder = self.root / skill.name
        if skill.name in self._broken:  # it could be this very skill, in the middle of an edit
            raise InputError(f"{self._broken[skill.name]}; mend it or move it away, then save again")
        if any(saved.folder == self.root for saved in self.saved[:1]):
            raise InputError(f"{self.root} is another skill's folder: save {skill.name} in the one above it")
        # A folder saved in a library would hide the stored skill of its name.
        hides = self._stored.get(skill.name, skill.version) not in (skill.version, *skill.ancestors)
        is_occupied = os.path.lexists(folder) and not (folder.is_dir() and _is_vacant(folder))
        if has_namesake or is_occupied or (hides and not overwrite):
            return Placement(skill, name := free_name(skill.name, taken), self.root / name)
        return Placement(skill, skill.name, folder)


def _over_relative(skill: Skill, candidates: Sequence[SavedSkill], overwrite: bool) -> Placement | None:
    for saved in candidates:
        if is_ancestor(saved.skill, skill) or _holds(saved.skill, skill):
            return Placement(skill, saved.skill.name, saved.folder, saved)
    tasks = shaping_tasks([skill])
    for saved in candidates:
        its_tasks = shaping_tasks([saved.skill])
        is_sibling = has_diverged(saved.skill, skill)
        # A person's folder has no history, so nothing tells their edit of this skill from another skill.
        may_be_edited = bool(skill.document) and not saved.records.versions
        is_covered = are_mostly_among(its_tasks, tasks)
        if not (is_sibling or may_be_edited or is_covered or are_mostly_among(tasks, its_tasks)):
            continue
        # Either its tasks were learned again, or a program makes one variant after another.
        is_made_again = not (skill.document or tasks or its_tasks) if is_sibling else is_covered
        if not (overwrite or (is_made_again and saved.is_unchanged_export)):
            raise InputError(
                f"{saved.folder} was changed by hand or by another run, and this {skill.name} does not"
                " build on it: start again from that folder, or save to another"
            )
        return Placement(skill, saved.skill.name, saved.folder, saved, is_continuation=False)
    return None


def _holds(there: Skill, skill: Skill) -> bool:
    """Whether it is this skill, with files that a person added."""
    bare = replace(there, name=skill.name, files=skill.files, withheld=skill.withheld)
    executable = there.executable.intersection(skill.all_files)
    return (
        replace(bare, executable=executable) == skill and skill.all_files.items() <= there.all_files.items()
    )


def _is_foreign(folder: Path) -> bool:
    """The skills of a run folder or a package are copies, and not the user's own."""
    return folder.name in UNREAD_WORK or (folder / "run.sqlite").exists()


def _is_vacant(folder: Path) -> bool:
    return all(entry.name.startswith(".") for entry in folder.iterdir())


def _names_in(document: Path) -> list[str]:
    """The names that an unreadable skill may have."""
    text = document.read_bytes() if os.access(document, os.R_OK) else b""
    named = [skill_name(name.decode(errors="replace")) for name in _NAME_LINE.findall(text)[:1]]
    return [document.parent.name, *named]
