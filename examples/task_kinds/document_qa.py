"""OfficeQA: search long documents with tools to find a figure. Exact match, with token F1 beside it.

The documents lie in `documents/`, beside the rows.
"""

import functools
import json
import re
import string
from pathlib import Path

from examples.task_kinds.common import ANSWER_FORMAT, Row, answers, load_rows, main
from openclaw_skill.tasks import Attempt, Score, Task, TaskSet
from openclaw_skill.tasks.verifiers import final_answer, overlap

# SkillOpt's evaluator overlooks units, and all punctuation but what a figure needs.
PUNCTUATION = str.maketrans("", "", re.sub("[-.%]", "", string.punctuation))
UNITS = re.compile(r"\b(?:(?:[mb]illion|dollar)s?|nominal)\b")


def same_figure(attempt: Attempt) -> Score:
    given, *wanted = (
        UNITS.sub(" ", text.lower().translate(PUNCTUATION)).split()
        for text in (final_answer(attempt.answer), *attempt.task.answers)
    )
    passed = float(given in wanted)
    details = {"exact_match": passed, "token_f1": passed or max(overlap(given, one) for one in wanted)}
    return Score(passed, "" if passed else f"Expected: {attempt.task.answers[0]}", details)


def file_names(cell: str | list[str]) -> list[str]:
    if isinstance(cell, str):
        cell = json.loads(cell) if cell.startswith("[") else re.split(r"[\n,]", cell)
    if not (names := [Path(name.strip()).name for name in cell if name.strip()]):
        raise ValueError("it names no source file")
    return names


def load(data: str | Path) -> TaskSet:
    read = functools.cache(Path.read_bytes)  # many questions share one document

    def to_task(row: Row, root: Path) -> Task:
        files = {name: read(root / "documents" / name) for name in file_names(row["source_files"])}
        return Task(
            f"{row['question']}\n\nUse the documents in your workspace: {', '.join(files)}. {ANSWER_FORMAT}",
            answers(row["answer"]),
            id=row["uid"],
            verifier=same_figure,
            files=files,
            tools=["read", "exec"],
        )

    return load_rows(data, to_task)


if __name__ == "__main__":
    main(load, __doc__)
