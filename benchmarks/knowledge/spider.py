"""A SQL agent that is not told its schema: a Spider database, from a checkout of princeton-nlp/intercode."""

import json
import re
import sqlite3
from collections import Counter
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from types import SimpleNamespace

from langchain_core.tools import tool

from benchmarks.knowledge.subject import SIZES, Subject, split
from openclaw_skill import Score, Task
from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import fingerprint

CREDIT = "Spider (Yu and others, CC BY-SA 4.0), as InterCode (Yang and others) ships it"
SYSTEM_PROMPT = (
    "You answer questions about a SQLite database with the run_sql tool. The last query that you run must"
    " return exactly the rows asked for. If a query fails, call the tool again."
    ' When one has worked, reply "Done."'
)
TURNS = 3
SHOWN_CHARACTERS = 600
MOST_ROWS = 100_000
MOST_STEPS = 50_000_000  # of SQLite's virtual machine: a limit that does not depend on the machine's load
ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "0": "", "'": "''"}


def convert(dump, name):
    """One database of a MySQL dump, as a SQLite file. Text compares without case, as it did there."""
    section = re.search(rf"^USE `{name}`;$(.*?)(?=^USE |\Z)", dump, re.MULTILINE | re.DOTALL)
    if not section:
        raise InputError(f"the dump has no database {name}")
    with closing(sqlite3.connect(":memory:")) as database:
        for table, body in re.findall(
            r"^CREATE TABLE (`\w+`) \((.*?)^\)", section[1], re.MULTILINE | re.DOTALL
        ):
            columns = re.findall(r"^\s*(`\w+` \w+)", body, re.MULTILINE)
            database.execute(f"CREATE TABLE {table} ({', '.join(f'{c} COLLATE NOCASE' for c in columns)})")
        for insert in re.findall(r"^INSERT INTO .*", section[1], re.MULTILINE):
            database.execute(re.sub(r"\\(.)", lambda match: ESCAPES.get(match[1], match[1]), insert))
        database.commit()
        return database.serialize()


@dataclass(frozen=True)
class Database:
    content: bytes

    def rows(self, query):
        """On a copy, so that no query changes what a later one finds."""
        with closing(sqlite3.connect(":memory:")) as copy:
            copy.deserialize(self.content)
            copy.execute("PRAGMA query_only = ON")
            copy.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            copy.set_progress_handler(lambda: True, MOST_STEPS)
            return copy.execute(query).fetchmany(MOST_ROWS)

    @asynccontextmanager
    async def open(self):
        session = SimpleNamespace(last_rows=None)

        @tool
        def run_sql(query: str) -> str:
            """Run one SQLite query, and return its rows or its error."""
            session.last_rows = None
            try:
                session.last_rows = self.rows(query)
            except (sqlite3.Error, ValueError) as error:
                return f"Error: {error}"
            text = json.dumps(session.last_rows, default=repr, ensure_ascii=False)
            cut = f"... ({len(session.last_rows)} rows)" if len(text) > SHOWN_CHARACTERS else ""
            return text[:SHOWN_CHARACTERS] + cut

        session.tools = [run_sql]
        yield session


@dataclass(frozen=True)
class SameRows:
    """Columns may come in any order, and so may rows unless the gold query orders them."""

    database: Database
    gold: str
    corrects: bool

    def __call__(self, attempt):
        found = attempt.environment.last_rows
        if found and self._comparable(found) == self._comparable(self.database.rows(self.gold)):
            return Score(1)
        return Score(0, f"The right query is: {self.gold}" if self.corrects else "")

    def _comparable(self, rows):
        cells = [frozenset(Counter(row).items()) for row in rows]
        return cells if "order by" in self.gold.lower() else Counter(cells)


def load(checkout, name, *, corrects, sizes=SIZES):
    """Without `corrects`, a learner gets only pass or fail: no feedback and no reference."""
    folder = checkout / "data/sql/spider"
    database = Database(convert((folder / "ic_spider_dbs.sql").read_text(encoding="utf-8"), name))
    tasks = {}
    for row in json.loads((folder / "ic_spider_dev.json").read_bytes()):
        if row["db"] == name and _has_rows(database, gold := " ".join(row["gold"].split())):
            tasks[row["query"]] = Task(
                row["query"],
                [gold] if corrects else [],
                verifier=SameRows(database, gold, corrects),
                environment=database.open,
                max_turns=TURNS,
                metadata={"group": fingerprint(gold.lower().replace(" ", "").rstrip(";"))},
            )
    return Subject(name, split(list(tasks.values()), sizes), SYSTEM_PROMPT, CREDIT)


def _has_rows(database, query):
    """Any wrong query can match an empty result."""
    with suppress(sqlite3.Error):
        return bool(database.rows(query))
    return False
