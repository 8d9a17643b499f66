"""From whatever the user has to a `TaskSet`."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from openclaw_skill.collector import collector_paused
from openclaw_skill.errors import InputError
from openclaw_skill.models import ModelLike
from openclaw_skill.named_objects import import_object
from openclaw_skill.sandboxes.base import Limits
from openclaw_skill.tasks.cells import Row, column_name
from openclaw_skill.tasks.columns import Columns
from openclaw_skill.tasks.conversation_cells import ignored_columns
from openclaw_skill.tasks.rows import first_position, named_verifier, task_from_row
from openclaw_skill.tasks.score import Verifier
from openclaw_skill.tasks.splits import SHARES, TaskSet
from openclaw_skill.tasks.tables import SPLIT_NAMES, SUFFIXES, read_rows
from openclaw_skill.tasks.task import Task

logger = logging.getLogger(__name__)

TasksLike = str | Path | TaskSet | Iterable[Task]
_SHARD = re.compile(r"-\d{5}(-of-\d{5})?(-[0-9a-f]+)?$")  # as in Hugging Face's train-00000-of-00002


def load_tasks(
    source: TasksLike,
    *,
    columns: Mapping[str, str] | None = None,
    verifier: str | Verifier | None = None,
    environment: str | Callable[..., object] | None = None,
    user_model: ModelLike | None = None,
    judge: bool = True,
    task_skills: bool = False,
    memory_mb: int = Limits.memory_mb,
) -> TaskSet:
    """Read a task file, a folder of train, val and test files, or a benchmark checkout.

    Args:
        source: Its path. `Task` objects and a `TaskSet` pass through.
        columns: The file's names by ours, as in `{"question": "text"}`.
        verifier: Scores each row that has no check of its own. A name, or `module:object`.
        environment: Opens a rollout's tools and state, given its row's `environment`. Also `module:object`.
        user_model: Plays the simulated users.
        judge: If false, a benchmark's tasks get only their automated grading.
        task_skills: Keep the skills that a Harbor task brings.
        memory_mb: What the sandbox has. A Harbor task that needs more cannot run.
    """
    if environment is not None and not isinstance(source, str | Path):
        raise InputError("`environment` is for the rows of a file: give each Task its own")
    if isinstance(source, TaskSet):
        return with_user_model(source, user_model)
    if not isinstance(source, str | Path):
        tasks = tuple(source)
        if not tasks or not all(isinstance(task, Task) for task in tasks):
            raise InputError("tasks must be a path, a TaskSet, or one or more Task objects")
        return with_user_model(TaskSet(unsplit=tasks), user_model)
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"there is no task file or folder at {path}")
    files = {"": [path]} if path.suffix.lower() in SUFFIXES and path.is_file() else _split_files(path)
    if not files or path.name == "evals.json":
        from openclaw_skill.tasks.suites import load_suite

        if (suite := load_suite(path, judge=judge, task_skills=task_skills, memory_mb=memory_mb)) is not None:
            if environment is not None:
                raise InputError(f"{path} is a benchmark, whose tasks take no --environment")
            return replace(suite, name=str(path))
        files = files or _split_files(path / "data") or _split_folders(path)
    if not files:
        raise _no_tasks(path)
    if isinstance(verifier, str):
        verifier = _function(verifier) if ":" in verifier else named_verifier(verifier)
    opens = _function(environment) if isinstance(environment, str) else environment
    return with_user_model(_load_files(files, columns or {}, verifier, opens, str(path)), user_model)


def with_user_model(tasks: TaskSet, model: ModelLike | None) -> TaskSet:
    """`model` plays each simulated user that has none."""
    if model is None or not any(task.user for task in tasks):
        return tasks

    def cast(task: Task) -> Task:
        if task.user is None or task.user.model is not None:
            return task
        return replace(task, user=replace(task.user, model=model))

    train, val, test, unsplit = (list(map(cast, getattr(tasks, split))) for split in (*SHARES, "unsplit"))
    return TaskSet(train, val, test, unsplit, tasks.name)


def _function(spec: str) -> Callable[..., object]:
    if not callable(found := import_object(spec)):
        raise InputError(f"{spec} must be a function, not {type(found).__name__}")
    return found


def _split_files(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = defaultdict(list)
    for path in _task_files(folder):
        if split := SPLIT_NAMES.get(column_name(_SHARD.sub("", path.stem))):
            for other in found[split][:1]:
                if other.suffix != path.suffix or not all(_SHARD.search(file.stem) for file in (other, path)):
                    raise InputError(f"{folder} has two {split} files, {other.name} and {path.name}")
            found[split].append(path)
    return found


def _split_folders(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = defaultdict(list)
    for inner in sorted(folder.glob("*/")):
        if (split := SPLIT_NAMES.get(column_name(inner.name))) and (files := _task_files(inner)):
            found[split] += files
    return found


def _task_files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("[!.~]*")) if path.suffix.lower() in SUFFIXES]


def _no_tasks(path: Path) -> InputError:
    if path.is_file():
        return InputError(f"{path}: a task file ends in one of {', '.join(SUFFIXES)}, .md")
    hint = ""
    if others := _task_files(path):
        hint = f"; to use just {others[0].name}, name that file"
    elif subsets := [inner for inner in sorted(path.glob("[!.]*/")) if _split_files(inner)]:
        hint = f"; to use its subset {subsets[0].name}, name that folder"
    return InputError(f"{path} holds no train, val or test file, and is not a benchmark checkout{hint}")


@collector_paused()
def _load_files(
    files: Mapping[str, Sequence[Path]],
    renamed: Mapping[str, str],
    verifier: Verifier | None,
    environment: Callable[..., object] | None,
    name: str,
) -> TaskSet:
    columns = Columns(renamed)
    placed: list[tuple[str, Row]] = []
    for split, paths in files.items():
        for path in paths:
            if not (rows := read_rows(path, columns.question_words, columns.answer_words)):
                raise InputError(
                    f"{path} holds no tasks" + (f": the {split} split is empty" if split else "")
                )
            placed += [(split or columns.split(row), row) for row in rows]
    rows = [row for _, row in placed]
    columns = Columns(renamed, ignored_columns(rows, has_environment=environment is not None))
    first = first_position(rows, columns)
    splits: dict[str, list[Task]] = defaultdict(list)
    for split, row in placed:
        default_id = f"{split}-{len(splits[split]) + 1}".lstrip("-")
        splits[split].append(task_from_row(row, columns, verifier, default_id, first, environment))
    if "" in splits and len(splits) > 1:
        raise InputError(f"{name}: task {splits[''][0].id} has no split, although other rows do")
    explain_columns(name, rows, columns)
    return TaskSet(splits["train"], splits["val"], splits["test"], splits[""], name=name)


def explain_columns(name: str, rows: Sequence[Row], columns: Columns) -> None:
    """Warns of what a user might expect to be read otherwise."""
    if unread := columns.unread(rows):
        logger.warning(
            "%s: the model is not shown %s. To show any, name them in --context-column, with commas between.",
            name,
            ", ".join(unread),
        )
    for row in rows:
        layout = columns.layout(row)
        for column in layout.fields.get("answer", ()):
            cell = row.cells[column]
            if column != layout.alternatives and isinstance(cell, list) and len(cell) > 1:
                logger.warning(
                    "%s: its list is one answer. If any one item is enough, call the column `answers`.",
                    row.place,
                )
                return
