"""Finds the logs in a folder, and reads each as a stream. What cannot be read is skipped and counted."""

import codecs
import json
import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import zstandard

from openclaw_skill.errors import InputError
from openclaw_skill.mining.conversation import Conversation, Exchange, Minutes
from openclaw_skill.mining.logs.claude_code import CLAUDE_CODE
from openclaw_skill.mining.logs.codex import CODEX
from openclaw_skill.mining.logs.format import LogFormat, NewerLog, UnknownRecord
from openclaw_skill.mining.logs.openclaw import OPENCLAW
from openclaw_skill.rollouts import Json

Lines = Callable[[], Iterator[bytes]]
_DATABASE = "openclaw-agent.sqlite"
_OPENING_RECORDS = 100
_UNREADABLE = (OSError, sqlite3.Error, zstandard.ZstdError)


def read_logs(folder: str | Path, skipped: Counter[str]) -> list[Conversation]:
    """The conversations under `folder`. `skipped` is added to as they are read."""
    root = Path(folder).expanduser()
    if not root.exists():
        raise InputError(f"there is no folder of logs at {root}")
    found = []
    for path in _files(root):
        try:
            for name, lines in _sessions(path):
                if form := _format_of(lines):
                    exchanges = partial(_exchanges, form, lines, skipped)
                    found.append(Conversation(f"{form.program}:{name}", exchanges))
                else:
                    skipped["files that are no logs"] += 1
        except _UNREADABLE:
            skipped["unreadable files"] += 1
    if not found:
        raise InputError(
            f"{root} holds no readable logs of Claude Code, Codex or OpenClaw: "
            "they are usually in ~/.claude/projects, ~/.codex/sessions and ~/.openclaw/agents"
        )
    return found


def _files(root: Path) -> list[Path]:
    """No link is followed, since it may lead out of the folder that was named."""
    if root.is_file():
        return [root]
    paths = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    logs = (path for path in paths if ".jsonl" in path.suffixes or path.name == _DATABASE)
    return sorted(path for path in logs if path.is_file() and not path.is_symlink())


def _sessions(path: Path) -> list[tuple[str, Lines]]:
    if path.name != _DATABASE:
        return [(path.name.partition(".")[0], partial(_file_lines, path))]
    names = _query(path, "SELECT DISTINCT session_id FROM transcript_events ORDER BY 1")
    return [(name, partial(_database_lines, path, name)) for (name,) in names]


def _file_lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from (line.removeprefix(codecs.BOM_UTF8) for line in file if not line.isspace())


def _database_lines(path: Path, session: str) -> Iterator[bytes]:
    query = "SELECT event_json, event_zstd FROM transcript_events WHERE session_id = ? ORDER BY seq"
    for plain, packed in _query(path, query, session):
        yield plain.encode() if plain else zstandard.ZstdDecompressor().decompressobj().decompress(packed)


def _query(path: Path, query: str, *values: str) -> Iterator[sqlite3.Row]:
    # Opened in the usual way, a database that is not in use would get two new files beside it.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as database:
        yield from database.execute(query, values)


def _format_of(lines: Lines) -> LogFormat | None:
    records = filter(None, map(_parsed, islice(lines(), _OPENING_RECORDS)))
    fitting = (form for one in records for form in (CODEX, OPENCLAW, CLAUDE_CODE) if form.recognises(one))
    return next(fitting, None)


def _parsed(line: bytes) -> Json | None:
    try:
        record = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _exchanges(form: LogFormat, lines: Lines, skipped: Counter[str]) -> Iterator[Exchange]:
    minutes = Minutes()
    try:
        for record in map(_parsed, lines()):
            if problem := _take(form, record, minutes):
                skipped[problem] += 1
            yield from minutes.finished()
    except NewerLog:
        skipped["logs of a newer version"] += 1
    except _UNREADABLE:
        skipped["unreadable files"] += 1
    yield from minutes.finished(at_end=True)


def _take(form: LogFormat, record: Json | None, minutes: Minutes) -> str:
    """Why the record was skipped, if it was."""
    if record is None:
        return "truncated or broken lines"
    try:
        form.read(record, minutes)
    except UnknownRecord:
        return "records of an unknown type"
    except (LookupError, TypeError, AttributeError, ValueError):
        return "records of an unknown shape"
    return ""
