"""The SQLite file of a run folder: its schema, version and lock."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from openclaw_skill.errors import FatalError, InputError

FORMAT = 2  # its rows of usage go on after those of format 1, which therefore need no change
FILE = "run.sqlite"
_SCHEMA = f"""
BEGIN;
CREATE TABLE jobs (id TEXT PRIMARY KEY, kind TEXT, config TEXT, started REAL, result TEXT);
CREATE TABLE records (job TEXT, kind TEXT, id TEXT, data TEXT, PRIMARY KEY (job, kind, id));
CREATE TABLE rollouts (key TEXT PRIMARY KEY, job TEXT, summary TEXT, messages TEXT);
CREATE TABLE replies (key TEXT PRIMARY KEY, job TEXT, usage TEXT, message TEXT);
CREATE TABLE skills (version TEXT PRIMARY KEY, data TEXT);
CREATE TABLE snapshots (digest TEXT PRIMARY KEY, archive BLOB);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Database:
    """One writer at a time, and any number of readers. Each statement is committed as it runs."""

    def __init__(self, folder: Path, *, write: bool) -> None:
        self._path = folder / FILE
        self._lock = FileLock(folder / "run.lock", thread_local=False)
        self._turn = threading.Lock()
        if not write and not self._path.is_file():
            raise InputError(f"{folder} is not a run folder: it has no {FILE}")
        try:
            if write:
                folder.mkdir(parents=True, exist_ok=True)
                self._lock.acquire(blocking=False)
            self._connection = sqlite3.connect(
                self._address(), uri=True, isolation_level=None, check_same_thread=False
            )
        except Timeout:
            raise FatalError(
                f"another run is using {folder}: wait for it, or choose another folder"
            ) from None
        except (OSError, sqlite3.Error) as error:
            self._lock.release()
            raise FatalError(f"cannot use {folder} as a run folder: {error}") from None
        try:
            self._prepare(write)
        except BaseException:
            self.close()
            raise

    def _address(self) -> str:
        """SQLite makes files beside the database even to read it, unless told that it cannot change."""
        is_frozen = not os.access(self._path.parent, os.W_OK) and not Path(f"{self._path}-wal").exists()
        return self._path.absolute().as_uri() + ("?immutable=1" if is_frozen else "")

    def _prepare(self, write: bool) -> None:
        [(version,)] = self.run("PRAGMA user_version")
        if version > FORMAT:
            raise InputError(f"{self._path} has format {version}: upgrade openclaw-skill to open it")
        if write:
            self.run("PRAGMA journal_mode = WAL")
            self.run("PRAGMA synchronous = NORMAL")
            if version == 0:
                for statement in _SCHEMA.split(";"):
                    self.run(statement)
            elif version < FORMAT:
                self.run(f"PRAGMA user_version = {FORMAT}")

    def run(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            with self._turn:
                return self._connection.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise FatalError(f"cannot use {self._path}: {error}. What was already stored is kept") from None

    def close(self) -> None:
        self._connection.close()
        self._lock.release()


@contextmanager
def stand_in(folder: Path) -> Iterator[str]:
    """A temporary run folder, once it is clear that this one could be used. It is left untouched."""
    folder = folder.expanduser().absolute()
    nearest = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise FatalError(f"cannot use {folder} as a run folder: {nearest} is no folder that can be written")
    if (folder / FILE).exists():
        Database(folder, write=False).close()
    with TemporaryDirectory() as temporary:
        yield temporary
