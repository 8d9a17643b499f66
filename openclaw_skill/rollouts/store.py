"""What a run folder holds: rollouts, model replies, skills, snapshots, and each job's records."""

import base64
import json
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage, messages_from_dict

from openclaw_skill.errors import InputError
from openclaw_skill.models.usage import UsageRow
from openclaw_skill.rollouts.database import Database
from openclaw_skill.rollouts.masking import KeyMask
from openclaw_skill.rollouts.rollout import Rollout
from openclaw_skill.sandboxes.snapshot import Snapshot
from openclaw_skill.skills import Skill

Json = dict[str, Any]
_SHARED = "*"  # in place of a job's id
_PARSED_AT_ONCE = 50
_ROLLOUT_FIELDS = [field.name for field in fields(Rollout)]


@dataclass(frozen=True)
class StoredJob:
    """One command with one configuration. A changed command is a new job in the same folder."""

    id: str
    kind: str
    config: Json
    started: float
    result: Json | None  # None until it first finishes


class RunStore:
    """Opening for reading takes no lock, so it also works on a run in progress.

    Args:
        folder: A run folder.
        write: Create it if need be, and lock it against other writers.
    """

    def __init__(self, folder: str | Path, *, write: bool = False) -> None:
        self.folder = Path(folder).expanduser()
        self._database = Database(self.folder, write=write)
        self._run = self._database.run
        self._skills: dict[str, Skill] = {}
        latest = self._run("SELECT id FROM jobs ORDER BY started DESC LIMIT 1")
        self.job_id: str = latest[0][0] if latest else ""  # the job that records are read from and go to

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def begin_job(self, job_id: str, kind: str, config: Json) -> None:
        """A job that is run again keeps its result until it has a new one."""
        self.job_id = job_id
        again = "ON CONFLICT DO UPDATE SET config = excluded.config, started = excluded.started"
        row = (job_id, kind, _dump(config), time.time())
        self._run(f"INSERT INTO jobs VALUES (?, ?, ?, ?, NULL) {again}", row)

    def finish_job(self, result: Json) -> None:
        self._run("UPDATE jobs SET result = ? WHERE id = ?", (_dump(result), self.job_id))

    def jobs(self) -> list[StoredJob]:
        """Oldest first."""
        rows = self._run("SELECT id, kind, config, started, result FROM jobs ORDER BY started")
        return [
            StoredJob(i, kind, json.loads(c), t, json.loads(r) if r else None) for i, kind, c, t, r in rows
        ]

    def add_record(self, kind: str, record_id: str, data: Json, *, shared: bool = False) -> None:
        """A `shared` record is the folder's, not the current job's."""
        statement = "INSERT INTO records VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET data = excluded.data"
        self._run(statement, (_SHARED if shared else self.job_id, kind, record_id, _dump(data)))

    def record(self, kind: str, record_id: str) -> Json | None:
        statement = "SELECT data FROM records WHERE job = ? AND kind = ? AND id = ?"
        rows = self._run(statement, (self.job_id, kind, record_id))
        return json.loads(rows[0][0]) if rows else None

    def records(self, kind: str, *, shared: bool = False) -> dict[str, Json]:
        """By id, in the order in which they were first written."""
        statement = "SELECT id, data FROM records WHERE job = ? AND kind = ? ORDER BY rowid"
        rows = self._run(statement, (_SHARED if shared else self.job_id, kind))
        return {record_id: json.loads(data) for record_id, data in rows}

    def record_kinds(self) -> list[str]:
        statement = "SELECT kind FROM records WHERE job = ? GROUP BY kind ORDER BY min(rowid)"
        return [kind for (kind,) in self._run(statement, (self.job_id,))]

    def clear_records(self) -> None:
        self._run("DELETE FROM records WHERE job = ?", (self.job_id,))

    def add_rollout(self, rollout: Rollout, messages: Sequence[BaseMessage]) -> None:
        summary = {name: getattr(rollout, name) for name in _ROLLOUT_FIELDS}
        summary |= {name: self._mask.text(summary[name]) for name in ("answer", "feedback")}
        row = (rollout.key, self.job_id, _dump(summary), self._mask.dumped(_dump_messages(messages)))
        self._run("REPLACE INTO rollouts VALUES (?, ?, ?, ?)", row)

    def forget_rollouts(self, keys: Iterable[str]) -> None:
        self._run("DELETE FROM rollouts WHERE key IN (SELECT value FROM json_each(?))", (_dump(list(keys)),))

    def find_rollouts(self, keys: Iterable[str]) -> dict[str, Rollout]:
        """Those of these keys that are stored."""
        statement = "SELECT summary FROM json_each(?) AS asked CROSS JOIN rollouts ON rollouts.key = value"
        return {rollout.key: rollout for rollout in _load_rollouts(self._run(statement, (_dump([*keys]),)))}

    def rollout(self, key: str) -> Rollout:
        return Rollout(**json.loads(self._one("SELECT summary FROM rollouts WHERE key = ?", key)))

    def rollouts(self, *, job_only: bool = False) -> Iterator[Rollout]:
        """In the order in which they finished; with `job_only`, those that the current job paid for."""
        statement = "SELECT summary FROM rollouts WHERE job = ? OR NOT ? ORDER BY rowid"
        return (Rollout(**json.loads(row[0])) for row in self._run(statement, (self.job_id, job_only)))

    def messages(self, key: str) -> list[BaseMessage]:
        """What this rollout added to the conversation."""
        return _load_messages(self._one("SELECT messages FROM rollouts WHERE key = ?", key))

    def conversation(self, key: str | None) -> list[BaseMessage]:
        """The messages of this rollout and of all those that it continues."""
        return [*self.conversation(self.rollout(key).after), *self.messages(key)] if key else []

    def add_reply(self, key: str, reply: AIMessage, usage: UsageRow) -> None:
        row = (key, self.job_id, _dump(usage), _dump_messages([reply]))
        self._run("REPLACE INTO replies VALUES (?, ?, ?, ?)", row)

    def reply(self, key: str) -> AIMessage | None:
        rows = self._run("SELECT message FROM replies WHERE key = ? AND message IS NOT NULL", (key,))
        reply = _load_messages(rows[0][0])[0] if rows else None
        return reply if isinstance(reply, AIMessage) else None

    def forget_reply(self, key: str) -> None:
        self._run("UPDATE replies SET message = NULL WHERE key = ?", (key,))

    def reply_usage(self) -> dict[str, UsageRow]:
        """What the current job has paid for, by reply."""
        rows = self._run("SELECT key, usage FROM replies WHERE job = ?", (self.job_id,))
        return {key: UsageRow(*json.loads(usage)) for key, usage in rows}

    def add_skill(self, skill: Skill) -> str:
        """Returns the version, which is what graph state and records hold."""
        if skill.version not in self._skills:
            data = {field.name: getattr(skill, field.name) for field in fields(Skill)}
            data["files"] = {path: base64.b64encode(raw).decode() for path, raw in skill.files.items()}
            data["executable"] = sorted(skill.executable)
            self._run("REPLACE INTO skills VALUES (?, ?)", (skill.version, _dump(data)))
            self._skills[skill.version] = skill if skill.room is None else replace(skill)  # whole
        return skill.version

    def skill(self, version: str) -> Skill:
        if version not in self._skills:
            data = json.loads(self._one("SELECT data FROM skills WHERE version = ?", version))
            data["files"] = {path: base64.b64decode(text) for path, text in data["files"].items()}
            self._skills[version] = Skill(**data | {"executable": frozenset(data["executable"])})
        return self._skills[version]

    def add_snapshot(self, snapshot: Snapshot) -> None:
        row = (snapshot.digest, zlib.compress(snapshot.archive, 1))
        self._run("INSERT OR IGNORE INTO snapshots VALUES (?, ?)", row)

    def snapshot(self, digest: str) -> Snapshot:
        return Snapshot(zlib.decompress(self._one("SELECT archive FROM snapshots WHERE digest = ?", digest)))

    @cached_property
    def _mask(self) -> KeyMask:
        """Made at the first rollout, when the models' keys are known."""
        return KeyMask()

    def _one(self, statement: str, key: str) -> Any:
        if not (rows := self._run(statement, (key,))):
            raise InputError(f"{self.folder} holds nothing under {key}")
        return rows[0][0]


_dump = json.JSONEncoder(separators=(",", ":"), default=str).encode


def _load_rollouts(rows: Sequence[Sequence[str]]) -> Iterator[Rollout]:
    """Lean in time and memory, for a large resume."""
    shared: dict[tuple[str, ...], list[str]] = {}
    for start in range(0, len(rows), _PARSED_AT_ONCE):
        for data in json.loads(f"[{','.join([row[0] for row in rows[start : start + _PARSED_AT_ONCE]])}]"):
            data["usage"] = tuple(map(tuple, data["usage"]))
            for name in ("skills", "tools"):
                data[name] = shared.setdefault(tuple(data[name]), data[name])
            yield Rollout(*data.values())  # twice as fast as by name


def _dump_messages(messages: Sequence[BaseMessage]) -> str:
    return _dump([{"type": m.type, "data": m.model_dump(exclude_defaults=True)} for m in messages])


def _load_messages(text: str) -> list[BaseMessage]:
    return messages_from_dict(json.loads(text))
