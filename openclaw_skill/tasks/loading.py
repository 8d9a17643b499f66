"""From whatever the user has to a `TaskSet`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.rows import Columns, named_verifier, task_from_row
from openclaw_skill.tasks.score import Verifier
from openclaw_skill.tasks.splits import TaskSet
from openclaw_skill.tasks.tables import SPLIT_NAMES, SUFFIXES, column_name, read_rows
from openclaw_skill.tasks.task import Task

TasksLike = str | Path | TaskSet | Iterable[Task]


def load_tasks(
    source: TasksLike,
    *,
    columns: Mapping[str, str] | None = None,
    verifier: str | Verifier | None = None,
    judge: bool = True,
) -> TaskSet:
    """Read a task file, a folder of train, val and test files, or a benchmark checkout.

    `columns` maps our names to the file's, as in `{"question": "text"}`. `verifier` scores each row that
    has no check of its own. With `judge=False` a benchmark's tasks get only their automated grading.
    """
    if isinstance(source, TaskSet):
        return source
    if not isinstance(source, str | Path):
        tasks = tuple(source)
        if not tasks or not all(isinstance(task, Task) for task in tasks):
            raise InputError("tasks must be a path, a TaskSet, or one or more Task objects")
        return TaskSet(unsplit=tasks)
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"there is no task file or folder at {path}")
    files = {"": path} if path.suffix.lower() in SUFFIXES and path.is_file() else _split_files(path)
    if not files:
        return _load_checkout(path, judge)
    check = named_verifier(verifier) if isinstance(verifier, str) else verifier
    return _load_files(files, Columns(columns or {}), check, str(path))


def _split_files(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in _task_files(folder):
        if split := SPLIT_NAMES.get(column_name(path.stem)):
            if split in found:
                raise InputError(f"{folder} has two {split} files, {found[split].name} and {path.name}")
            found[split] = path
    return found


def _task_files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("[!.~]*")) if path.suffix.lower() in SUFFIXES]


def _load_checkout(path: Path, judge: bool) -> TaskSet:
    from openclaw_skill.tasks.suites import load_suite

    if (suite := load_suite(path, judge=judge)) is not None:
        return replace(suite, name=str(path))
    if path.is_file():
        raise InputError(f"{path}: a task file ends in one of {', '.join(SUFFIXES)}, .md")
    hint = f"; to use just {others[0].name}, name that file" if (others := _task_files(path)) else ""
    raise InputError(f"{path} holds no train, val or test file, and is not a benchmark checkout{hint}")


def _load_files(files: Mapping[str, Path], columns: Columns, verifier: Verifier | None, name: str) -> TaskSet:
    splits: dict[str, list[Task]] = defaultdict(list)
    for file_split, path in files.items():
        rows = read_rows(path, columns.names("question"))
        if not rows:
            raise InputError(
                f"{path} holds no tasks" + f": the {file_split} split is empty" * bool(file_split)
            )
        for row in rows:
            split = file_split or columns.split(row)
            default_id = f"{split}-{len(splits[split]) + 1}".lstrip("-")
            splits[split].append(task_from_row(row, columns, verifier, default_id))
    if "" in splits and len(splits) > 1:
        raise InputError(f"{name}: task {splits[''][0].id} has no split, although other rows do")
    return TaskSet(splits["train"], splits["val"], splits["test"], splits[""], name=name)
