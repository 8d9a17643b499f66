"""The JSONL file that `tasks` adds to. A line that is in it is never changed."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.rollouts import Json
from openclaw_skill.tasks import Task, TaskSet, load_tasks, split_tasks
from openclaw_skill.tasks.cells import Row, is_blank, parse_json
from openclaw_skill.tasks.columns import Columns
from openclaw_skill.tasks.copies import find_copies
from openclaw_skill.tasks.rows import NeedsEnvironment, task_from_row
from openclaw_skill.tasks.splits import SHARES
from openclaw_skill.tools.base import printable


def task_of(row: Json) -> Task:
    """As it will be loaded, so that what is proven is what is used."""
    return task_from_row(Row("the row", parse_json(_line(row), "the row")), Columns({}), None, "draft")


class TaskFile:
    """Beside it, `NAME.seen` has the id of all that was ever added, so that a deleted row stays deleted."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        if self.path.suffix.lower() != ".jsonl" or self.path.is_dir():
            raise InputError(
                f"the tasks are written as JSONL, so name a file that ends in .jsonl, not {path}"
            )
        self._ledger = self.path.with_name(f"{self.path.name}.seen")
        self.tasks, self._settled = TaskSet(), []
        if self.path.exists():
            self.tasks = _tasks_in(self.path)
            if self._ledger.exists():
                self._settled = self._ledger.read_text("utf-8-sig", errors="replace").split()
        self.seen = {*self._settled, *(task.id for task in self.tasks)}

    def add(self, rows: Sequence[Json], settled: Iterable[str], seed: int) -> list[Json]:
        """Gives the rows their splits, and appends them. `settled` is added to `seen`."""
        now = TaskFile(self.path)  # a person may have edited it meanwhile
        rows = [row for row in rows if row["id"] not in now.seen]
        if not now.tasks.unsplit:  # a file gives a split for every row or for none
            rows = [row | {"split": split} for row, split in zip(rows, now._splits(rows, seed), strict=True)]
        if rows:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = now.tasks and not self.path.read_bytes().endswith(b"\n")
            with self.path.open("a", encoding="utf-8") as file:
                file.write(("\n" if unfinished else "") + "".join(f"{_line(row)}\n" for row in rows))
        ids = list(dict.fromkeys([*now._settled, *settled, *(row["id"] for row in rows)]))
        if self.path.exists() and ids != now._settled:
            self._ledger.write_text("".join(f"{one}\n" for one in ids), "utf-8")
        return list(rows)

    def _splits(self, rows: Sequence[Json], seed: int) -> list[str]:
        """A near copy of a row that is in the file joins it, wherever that row now is."""
        given = [(task, split) for split in SHARES for task in getattr(self.tasks, split)]
        tasks = [*(task for task, _ in given), *map(task_of, rows)]
        drawn, groups = split_tasks(tasks, seed), find_copies(tasks).groups
        places = {task.id: split for split in SHARES for task in getattr(drawn, split)}
        return [
            given[group][1] if group < len(given) else places[row["id"]]
            for row, group in zip(rows, groups[len(given) :], strict=True)
        ]


def _tasks_in(path: Path) -> TaskSet:
    if not path.read_bytes().removeprefix(BOM_UTF8).strip():
        return TaskSet()
    try:
        return load_tasks(path)
    except NeedsEnvironment:  # rows that a person added; none is run here
        return load_tasks(path, environment=lambda **_: None)


def _line(row: Json) -> str:
    """The labels first, and the bulk last."""
    first = ("id", "split", "family", "source", "model_written", "question", "correction")
    order = dict.fromkeys([*first, *sorted(row, key=lambda name: name in ("files", "fixtures"))])
    cells = {name: row[name] for name in order if not is_blank(row.get(name))}
    if row.get("fixtures") == []:  # it still keeps the agent's real tools from running
        cells["fixtures"] = []
    text = printable(json.dumps(cells, ensure_ascii=False))
    # Editors take these for line breaks.
    return text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085")
