"""A library: every version of every skill, and where each came from, in one SQLite file.

Versions are only ever added, and each change is one transaction. So a crash loses at most the change in
hand, writers take turns, and any earlier revision can be read back. SKILL.md folders that
people save beside the file are read with it, as they are now, and are never changed.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from openclaw_skill.errors import InputError
from openclaw_skill.skills.folder import SkillSet, read_skills, remove_export
from openclaw_skill.skills.library_file import transaction
from openclaw_skill.skills.links import link_path
from openclaw_skill.skills.placement import Shelf
from openclaw_skill.skills.revisions import Provenance, Revision, last_revision, skills_at, versions_by_name
from openclaw_skill.skills.saving import Save
from openclaw_skill.skills.skill import Skill


@dataclass(frozen=True)
class Change:
    revision: int
    name: str
    version: str | None  # None: the skill was removed
    origin: str
    provenance: dict[str, Any]


class Library:
    """A folder that can be moved or copied. It is made by the first write.

    Writes take an `origin`, which names the run or person, and any JSON `provenance`.

    Args:
        folder: Where it is kept.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()

    def __iter__(self) -> Iterator[Skill]:
        return iter(self.skills())

    @property
    def revision(self) -> int:
        with transaction(self.folder) as db:
            return last_revision(db)

    def revision_before(self, origin: str) -> int:
        """The library as `origin` first found it, so that a resumed run does not read its own writes."""
        with transaction(self.folder) as db:
            (first,) = db.execute("SELECT min(revision) FROM changes WHERE origin = ?", [origin]).fetchone()
            return first - 1 if first else last_revision(db)

    def skills(self, revision: int | None = None) -> SkillSet:
        return self.skills_with(self._saved(), revision)

    def skills_with(self, saved: Iterable[Skill], revision: int | None = None) -> SkillSet:
        """`skills`, for a caller that has already read the SKILL.md folders in this library's folder."""
        with transaction(self.folder) as db:
            return skills_at(db, last_revision(db) if revision is None else revision, saved)

    def history(self, name: str | None = None) -> list[Change]:
        with transaction(self.folder) as db:
            rows = db.execute("SELECT * FROM changes WHERE name = coalesce(?, name) ORDER BY rowid", [name])
            return [Change(row[0], row[1], row[2], row[3], json.loads(row[4])) for row in rows]

    def add(self, skills: Iterable[Skill], *, origin: str = "", provenance: Provenance = None) -> SkillSet:
        """Returns each skill as stored: merged into its duplicate, or renamed if another has its name."""
        return self._write(Revision.add, skills, origin, provenance)

    def add_groups(self, groups: Iterable[tuple[Iterable[Skill], Provenance]], *, origin: str = "") -> None:
        """`add` for each pair of skills and provenance, in one revision."""
        with self._revise(origin, None) as revision:
            for skills, provenance in groups:
                revision.credit(origin, provenance)
                for skill in skills:
                    revision.add(skill)

    def add_path(
        self,
        skills: Sequence[Skill],
        requests: Iterable[str],
        *,
        origin: str = "",
        provenance: Provenance = None,
    ) -> SkillSet:
        return self.add(link_path(skills, requests), origin=origin, provenance=provenance)

    def update(self, skills: Iterable[Skill], *, origin: str = "", provenance: Provenance = None) -> SkillSet:
        """Store new versions of the skills with these names. They keep their places in paths."""
        return self._write(Revision.update, skills, origin, provenance)

    def remove(self, names: Iterable[str], *, origin: str = "", provenance: Provenance = None) -> None:
        """Earlier revisions keep them."""
        with self._revise(origin, provenance) as revision:
            for name in [names] if isinstance(names, str) else names:
                revision.remove(name)

    def export(self, folder: str | Path) -> Path:
        """Write flat SKILL.md folders, and delete unchanged exports of the skills that were removed."""
        inside = Path(folder).expanduser().resolve().is_relative_to(self.folder.resolve())
        saved = () if inside else self._saved()  # a copy beside them would be read as their twin
        with transaction(self.folder) as db:
            skills, versions = skills_at(db, last_revision(db), saved), versions_by_name(db)
        heirs = [replace(skill, ancestors=(*versions[skill.name], *skill.ancestors)) for skill in skills]
        save = Save(heirs, Path(folder).expanduser())
        save.write()
        removed = versions.keys() - {skill.name for skill in skills}
        for old in Shelf(save.root).saved if removed else ():
            name = old.records.namesake or old.skill.name
            is_removed = name in removed and replace(old.skill, name=name).version in versions[name]
            if is_removed and old.folder.parent == save.root and old.folder not in save.folders:
                remove_export(old.folder)
        return save.root

    def _write(
        self,
        change: Callable[[Revision, Skill], str],
        skills: Iterable[Skill],
        origin: str,
        provenance: Provenance,
    ) -> SkillSet:
        given = [skills] if isinstance(skills, Skill) else list(skills)
        with self._revise(origin, provenance) as revision:
            return SkillSet(map(revision.existing, [change(revision, skill) for skill in given]))

    def _saved(self) -> SkillSet:
        if (self.folder / "SKILL.md").exists():
            raise InputError(f"{self.folder} is one skill's folder: give the library a folder of its own")
        return read_skills(self.folder)

    @contextmanager
    def _revise(self, origin: str, provenance: Provenance) -> Iterator[Revision]:
        saved = self._saved()
        with transaction(self.folder, write=True) as db:
            yield Revision(db, saved, origin, provenance)
