"""A library's tables, and the reads and changes that one transaction makes in them."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import digest
from openclaw_skill.skills.folder import SkillSet, refuse_repeated_names
from openclaw_skill.skills.links import instructions_of, links_of, with_links
from openclaw_skill.skills.markdown import render_skill
from openclaw_skill.skills.merging import absorb, with_free_name
from openclaw_skill.skills.provenance import shaped_by, shaping_tasks
from openclaw_skill.skills.skill import Skill

Provenance = Mapping[str, Any] | None


class Revision:
    """The changes of one transaction."""

    def __init__(
        self, db: sqlite3.Connection, saved: Iterable[Skill], origin: str, provenance: Provenance
    ) -> None:
        self.db, self.number = db, last_revision(db) + 1
        self.credit(origin, provenance)
        self.saved = _own_work(db, saved, self.number)
        self._saved_names = {instructions_of(skill): name for name, skill in self.saved.items()}

    def credit(self, origin: str, provenance: Provenance) -> None:
        """Where the changes from now on come from."""
        self.source = origin, json.dumps(provenance or {}, sort_keys=True)

    def __contains__(self, name: object) -> bool:
        return name in self.saved or self._stored(str(name)) is not None

    def existing(self, name: str) -> Skill:
        stored = self._stored(name)
        if name in self.saved:
            return _in_place_of(stored, self.saved[name])
        if stored is None:
            raise InputError(f"the library has no skill named {name}")
        return stored

    def add(self, skill: Skill) -> str:
        instructions = instructions_of(skill)
        if name := self._saved_names.get(instructions):
            return self._store(absorb(self.existing(name), skill))
        # Earlier versions count too, or a run that found a skill again would undo its refinement.
        row = self.db.execute(
            "SELECT name FROM versions JOIN changes AS old USING (version) WHERE instructions = ?"
            " AND NOT EXISTS"
            " (SELECT 1 FROM changes WHERE name = old.name AND version IS NULL AND rowid > old.rowid)",
            [instructions],
        ).fetchone()
        return self._store(absorb(self.existing(row[0]), skill) if row else with_free_name(skill, self))

    def update(self, skill: Skill) -> str:
        self._refuse_if_saved(skill.name)
        return self._store(_in_place_of(self.existing(skill.name), skill))

    def remove(self, name: str) -> None:
        self._refuse_if_saved(name)
        if name in self:
            self._log(name, None)
        elif not self.db.execute("SELECT 1 FROM changes WHERE name = ?", [name]).fetchone():
            raise InputError(f"the library has no skill named {name}")

    def _refuse_if_saved(self, name: str) -> None:
        if name in self.saved:
            raise InputError(f"{name} is a SKILL.md folder saved in the library: edit or delete that folder")

    def _stored(self, name: str) -> Skill | None:
        query = "SELECT fields FROM changes LEFT JOIN versions USING (version) WHERE name = ?"
        row = self.db.execute(f"{query} ORDER BY changes.rowid DESC LIMIT 1", [name]).fetchone()
        return _decode(self.db, row[0]) if row and row[0] else None

    def _store(self, skill: Skill) -> str:
        render_skill(skill)  # refuses now what could not be exported later
        digests = {path: digest(data) for path, data in skill.all_files.items()}
        files = [(digests[path], data) for path, data in skill.all_files.items()]
        self.db.executemany("INSERT OR IGNORE INTO files VALUES (?, ?)", files)
        fields = [skill.name, skill.description, skill.body, digests, sorted(skill.executable)]
        # These are no part of the version, so the latest stay.
        as_written = [skill.document, dict(skill.modes), skill.ancestors if skill.document else []]
        encoded = json.dumps([*fields, dict(skill.metadata), dict(skill.optional_keys), *as_written])
        self.db.execute(
            f"INSERT OR {'REPLACE' if skill.document else 'IGNORE'} INTO versions VALUES (?, ?, ?)",
            [skill.version, instructions_of(skill), encoded],
        )
        told = "SELECT 1 FROM changes WHERE name = ? AND origin = ? AND provenance = ?"
        if (
            self._stored(skill.name) != skill
            or not self.db.execute(told, [skill.name, *self.source]).fetchone()
        ):
            self._log(skill.name, skill.version)
        return skill.name

    def _log(self, name: str, version: str | None) -> None:
        self.db.execute(
            "INSERT INTO changes VALUES (?, ?, ?, ?, ?)", [self.number, name, version, *self.source]
        )


def last_revision(db: sqlite3.Connection) -> int:
    return db.execute("SELECT coalesce(max(revision), 0) FROM changes").fetchone()[0]


def versions_by_name(db: sqlite3.Connection) -> defaultdict[str, list[str]]:
    versions = defaultdict(list)
    for name, version in db.execute("SELECT name, version FROM changes WHERE version NOTNULL ORDER BY rowid"):
        versions[name].append(version)
    return versions


def skills_at(db: sqlite3.Connection, revision: int, saved: Iterable[Skill]) -> SkillSet:
    """The stored skills, and those that were `saved` as folders beside them."""
    rows = db.execute(
        "SELECT fields FROM changes JOIN versions USING (version) WHERE changes.rowid IN"
        " (SELECT max(rowid) FROM changes WHERE revision <= ? GROUP BY name)",
        [revision],
    )
    skills = {skill.name: skill for skill in (_decode(db, fields) for (fields,) in rows)}
    saved = list(saved)
    # An equal folder has the text as its author last wrote it.
    skills |= {skill.name: skill for skill in saved if skills.get(skill.name) == skill}
    for name, skill in _own_work(db, saved, revision).items():
        skills[name] = _in_place_of(skills.get(name), skill)
    return SkillSet(skills[name] for name in sorted(skills))


def _own_work(db: sqlite3.Connection, saved: Iterable[Skill], revision: int) -> dict[str, Skill]:
    """Without copies of stored versions, which would bring back what was updated or removed since."""
    query = "SELECT 1 FROM changes WHERE version = ? AND revision <= ?"
    own = [skill for skill in saved if not db.execute(query, [skill.version, revision]).fetchone()]
    refuse_repeated_names(own, " saved in the library's folder")
    return {skill.name: skill for skill in own}


def _in_place_of(old: Skill | None, new: Skill) -> Skill:
    return shaped_by(with_links(new, links_of(old)), shaping_tasks([old])) if old else new


def _decode(db: sqlite3.Connection, fields: str) -> Skill:
    name, description, body, digests, executable, metadata, optional_keys, *as_written = json.loads(fields)
    query = "SELECT data FROM files WHERE digest = ?"
    files = {path: db.execute(query, [key]).fetchone()[0] for path, key in digests.items()}
    skill = Skill(name, description, body, files, frozenset(executable), metadata, optional_keys)
    document, modes, ancestors = as_written or ("", {}, [])
    return replace(skill, document=document, modes=modes, ancestors=(*ancestors, skill.version))
