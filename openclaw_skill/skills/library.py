"""A library: every version of every skill, and where each came from, in one SQLite file.

Rows are only ever added, and each change is one transaction. So a crash loses at most the change in
hand, writers take turns, and any earlier revision can be read back.
"""

import json
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import digest
from openclaw_skill.skills.folder import LIBRARY_FILE, SkillSet, is_unchanged_export, read_skill
from openclaw_skill.skills.links import instructions_of, link_path, links_of, with_links
from openclaw_skill.skills.markdown import render_skill
from openclaw_skill.skills.merging import absorb, with_free_name
from openclaw_skill.skills.skill import Skill

FORMAT = 1
_WAIT_SECONDS = 120
_SCHEMA = (
    "CREATE TABLE versions (version TEXT PRIMARY KEY, instructions TEXT, fields TEXT)",
    "CREATE TABLE files (digest TEXT PRIMARY KEY, data BLOB)",
    "CREATE TABLE changes (revision INTEGER, name TEXT, version TEXT, origin TEXT, provenance TEXT)",
    "CREATE INDEX by_instructions ON versions (instructions)",
    "CREATE INDEX by_name ON changes (name, revision)",
    "CREATE INDEX by_version ON changes (version)",
    "CREATE INDEX by_revision ON changes (revision)",
    f"PRAGMA user_version = {FORMAT}",
)

Provenance = Mapping[str, Any] | None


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
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()

    def __iter__(self) -> Iterator[Skill]:
        return iter(self.skills())

    @property
    def revision(self) -> int:
        with self._open() as db:
            return _revision(db)

    def revision_before(self, origin: str) -> int:
        """The library as `origin` first found it, so that a resumed run does not read its own writes."""
        with self._open() as db:
            (first,) = db.execute("SELECT min(revision) FROM changes WHERE origin = ?", [origin]).fetchone()
            return first - 1 if first else _revision(db)

    def skills(self, revision: int | None = None) -> SkillSet:
        with self._open() as db:
            return _skills(db, _revision(db) if revision is None else revision)

    def history(self, name: str | None = None) -> list[Change]:
        with self._open() as db:
            rows = db.execute("SELECT * FROM changes WHERE name = coalesce(?, name) ORDER BY rowid", [name])
            return [Change(row[0], row[1], row[2], row[3], json.loads(row[4])) for row in rows]

    def add(self, skills: Iterable[Skill], *, origin: str = "", provenance: Provenance = None) -> SkillSet:
        """Returns each skill as stored: merged into its duplicate, or renamed if another has its name."""
        return self._write(_Revision.add, skills, origin, provenance)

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
        return self._write(_Revision.update, skills, origin, provenance)

    def remove(self, names: Iterable[str], *, origin: str = "", provenance: Provenance = None) -> None:
        """Earlier revisions keep them."""
        with self._open(write=True) as db:
            revision = _Revision(db, origin, provenance)
            for name in [names] if isinstance(names, str) else names:
                revision.remove(name)

    def export(self, folder: str | Path) -> Path:
        """Write flat SKILL.md folders, and delete unchanged exports of the skills that were removed."""
        with self._open() as db:
            skills = _skills(db, _revision(db))
            rows = db.execute(
                "SELECT DISTINCT name, version FROM changes WHERE version IS NOT NULL"
            ).fetchall()
        root, current = skills.save(folder), {skill.name for skill in skills}
        for name, version in rows:
            old = root / name
            if name not in current and is_unchanged_export(old) and read_skill(old).version == version:
                shutil.rmtree(old)
        return root

    def _write(
        self,
        change: Callable[["_Revision", Skill], str],
        skills: Iterable[Skill],
        origin: str,
        provenance: Provenance,
    ) -> SkillSet:
        given = [skills] if isinstance(skills, Skill) else list(skills)
        with self._open(write=True) as db:
            revision = _Revision(db, origin, provenance)
            return SkillSet(map(revision.existing, [change(revision, skill) for skill in given]))

    @contextmanager
    def _open(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        path = self.folder / LIBRARY_FILE
        # A folder with a library in it is read as that library alone.
        if not path.exists() and [*self.folder.glob("SKILL.md"), *self.folder.glob("*/SKILL.md")]:
            raise InputError(f"{self.folder} holds skills that a library would hide: give it its own folder")
        try:
            if write:
                self.folder.mkdir(parents=True, exist_ok=True)
            # Reading a library that nobody has written yet must not create one.
            place = path if write or (path.exists() and path.stat().st_size) else ":memory:"
            with closing(sqlite3.connect(place, timeout=_WAIT_SECONDS, isolation_level=None)) as db, db:
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                (found,) = db.execute("PRAGMA user_version").fetchone()
                if found > FORMAT:
                    raise InputError(f"the library {self.folder} has format {found}: upgrade openclaw-skill")
                for statement in () if found else _SCHEMA:
                    db.execute(statement)
                yield db
        except (sqlite3.DatabaseError, OSError) as error:
            raise InputError(f"cannot use the library {self.folder}: {error}") from None


class _Revision:
    """The changes of one transaction."""

    def __init__(self, db: sqlite3.Connection, origin: str, provenance: Provenance) -> None:
        self.db, self.number = db, _revision(db) + 1
        self.source = origin, json.dumps(provenance or {}, sort_keys=True)

    def __contains__(self, name: object) -> bool:
        return self.current(str(name)) is not None

    def current(self, name: str) -> Skill | None:
        query = "SELECT fields FROM changes LEFT JOIN versions USING (version) WHERE name = ?"
        row = self.db.execute(f"{query} ORDER BY changes.rowid DESC LIMIT 1", [name]).fetchone()
        return _decode(self.db, row[0]) if row and row[0] else None

    def existing(self, name: str) -> Skill:
        if (skill := self.current(name)) is None:
            raise InputError(f"the library has no skill named {name}")
        return skill

    def add(self, skill: Skill) -> str:
        # Earlier versions count too, or a run that found a skill again would undo its refinement.
        row = self.db.execute(
            "SELECT name FROM versions JOIN changes AS old USING (version) WHERE instructions = ?"
            " AND NOT EXISTS"
            " (SELECT 1 FROM changes WHERE name = old.name AND version IS NULL AND rowid > old.rowid)",
            [instructions_of(skill)],
        ).fetchone()
        return self._store(absorb(self.existing(row[0]), skill) if row else with_free_name(skill, self))

    def update(self, skill: Skill) -> str:
        return self._store(with_links(skill, links_of(self.existing(skill.name))))

    def remove(self, name: str) -> None:
        if name in self:
            self._log(name, None)
        elif not self.db.execute("SELECT 1 FROM changes WHERE name = ?", [name]).fetchone():
            raise InputError(f"the library has no skill named {name}")

    def _store(self, skill: Skill) -> str:
        render_skill(skill)  # refuses now what could not be exported later
        digests = {path: digest(data) for path, data in skill.files.items()}
        files = [(digests[path], data) for path, data in skill.files.items()]
        self.db.executemany("INSERT OR IGNORE INTO files VALUES (?, ?)", files)
        fields = [skill.name, skill.description, skill.body, digests, sorted(skill.executable)]
        encoded = json.dumps([*fields, dict(skill.metadata), dict(skill.optional_keys)])
        self.db.execute(
            "INSERT OR IGNORE INTO versions VALUES (?, ?, ?)",
            [skill.version, instructions_of(skill), encoded],
        )
        told = "SELECT 1 FROM changes WHERE name = ? AND origin = ? AND provenance = ?"
        if (
            self.current(skill.name) != skill
            or not self.db.execute(told, [skill.name, *self.source]).fetchone()
        ):
            self._log(skill.name, skill.version)
        return skill.name

    def _log(self, name: str, version: str | None) -> None:
        self.db.execute(
            "INSERT INTO changes VALUES (?, ?, ?, ?, ?)", [self.number, name, version, *self.source]
        )


def _revision(db: sqlite3.Connection) -> int:
    return db.execute("SELECT coalesce(max(revision), 0) FROM changes").fetchone()[0]


def _skills(db: sqlite3.Connection, revision: int) -> SkillSet:
    rows = db.execute(
        "SELECT fields FROM changes JOIN versions USING (version) WHERE changes.rowid IN"
        " (SELECT max(rowid) FROM changes WHERE revision <= ? GROUP BY name) ORDER BY name",
        [revision],
    )
    return SkillSet(_decode(db, fields) for (fields,) in rows)


def _decode(db: sqlite3.Connection, fields: str) -> Skill:
    name, description, body, digests, executable, metadata, optional_keys = json.loads(fields)
    query = "SELECT data FROM files WHERE digest = ?"
    files = {path: db.execute(query, [key]).fetchone()[0] for path, key in digests.items()}
    return Skill(name, description, body, files, frozenset(executable), metadata, optional_keys)
