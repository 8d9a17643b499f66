"""What the six examples share: reading a benchmark's rows, and the command line."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import openclaw_skill
from openclaw_skill.errors import InputError, OpenClawSkillError
from openclaw_skill.tasks import Task, TaskSet
from openclaw_skill.tasks.rows import accepted_answers
from openclaw_skill.tasks.tables import SPLIT_NAMES, SUFFIXES, Uncalculated, read_rows

Row = dict[str, Any]  # by column name, in lower case
ANSWER_FORMAT = "Put only the final answer inside <answer></answer> tags."


def load_rows(data: str | Path, to_task: Callable[[Row, Path], Task]) -> TaskSet:
    """One file, or a folder with `train`, `val` and `test` files or subfolders.

    `to_task` also gets the folder that the paths in a row start from.
    """
    path = Path(data).expanduser()
    root = path if path.is_dir() else path.parent

    def read(file: Path) -> Iterator[Task]:
        for row in read_rows(file, header_words=["question", "instruction", "gamefile"]):
            try:
                if broken := [cell for cell in row.cells.values() if isinstance(cell, Uncalculated)]:
                    raise InputError(broken[0])
                yield to_task({k: v.strip() if isinstance(v, str) else v for k, v in row.cells.items()}, root)
            except KeyError as error:
                raise InputError(f"{row.place} has no {error}") from None
            except (OSError, ValueError, TypeError, AttributeError) as error:
                raise InputError(f"{row.place}: {error}") from None

    def split(name: str) -> list[Task]:
        places = [p for p in sorted(path.iterdir()) if SPLIT_NAMES.get(p.name.lower().split(".")[0]) == name]
        files = [file for place in places for file in (place, *sorted(place.glob("[!.~]*")))]
        return [task for file in files if file.suffix.lower() in SUFFIXES for task in read(file)]

    if path.is_dir():
        tasks = TaskSet(split("train"), split("val"), split("test"), name=path.resolve().name)
    else:
        tasks = TaskSet(unsplit=list(read(path)), name=path.stem)
    if not tasks:
        raise InputError(f"{path} holds no tasks: give a file of rows, or a folder of train, val and test")
    return tasks


def answers(cell: object) -> list[str]:
    """One answer, or a list of accepted ones."""
    if not (found := accepted_answers(cell)):
        raise InputError("its answer is empty")
    return found


def main(load: Callable[[str], TaskSet], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", help="one file of rows, or a folder of train, val and test")
    parser.add_argument("--model", required=True)
    parser.add_argument("--optimizer", help="learn a skill with this model; without it, only evaluate")
    parser.add_argument("--max-rollouts", type=int)
    parser.add_argument("--out", default="runs/example")
    args = parser.parse_args()
    options = {"model": args.model, "out": args.out, "max_rollouts": args.max_rollouts}
    try:
        if args.optimizer:
            print(openclaw_skill.optimize(load(args.data), optimizer=args.optimizer, **options))
        else:
            print(openclaw_skill.evaluate(load(args.data), **options))
    except OpenClawSkillError as error:
        parser.exit(1, f"error: {error}\n")
