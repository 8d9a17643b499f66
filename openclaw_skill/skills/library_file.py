"""The SQLite file of a library."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from openclaw_skill.errors import InputError

LIBRARY_FILE = "library.db"
FORMAT = 2  # a version's fields end with its text as written, file modes and ancestors, which format 1 lacks
_SCHEMA = (
    "CREATE TABLE versions (version TEXT PRIMARY KEY, instructions TEXT, fields TEXT)",
    "CREATE TABLE files (digest TEXT PRIMARY KEY, data BLOB)",
    "CREATE TABLE changes (revision INTEGER, name TEXT, version TEXT, origin TEXT, provenance TEXT)",
    "CREATE INDEX by_instructions ON versions (instructions)",
    "CREATE INDEX by_name ON changes (name, revision)",
    "CREATE INDEX by_version ON changes (version)",
    "CREATE INDEX by_revision ON changes (revision)",
)
_WAIT_SECONDS = 120


@contextmanager
def transaction(folder: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    path = folder / LIBRARY_FILE
    try:
        if write:
            folder.mkdir(parents=True, exist_ok=True)
        # Reading a library that nobody has written yet must not create one.
        place = path if write or (path.exists() and path.stat().st_size) else ":memory:"
        with closing(sqlite3.connect(place, timeout=_WAIT_SECONDS, isolation_level=None)) as db, db:
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            (found,) = db.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise InputError(f"the library {folder} has format {found}: upgrade openclaw-skill")
            for statement in () if found else _SCHEMA:
                db.execute(statement)
            if write and found < FORMAT:
                db.execute(f"PRAGMA user_version = {FORMAT}")
            yield db
    except (sqlite3.DatabaseError, OSError) as error:
        raise InputError(f"cannot use the library {folder}: {error}") from None


def current_versions(folder: Path) -> dict[str, str]:
    """By name. There are none in a folder that is no library."""
    with transaction(folder) as db:
        latest = dict(db.execute("SELECT name, version FROM changes ORDER BY rowid").fetchall())
    return {name: version for name, version in latest.items() if version}
