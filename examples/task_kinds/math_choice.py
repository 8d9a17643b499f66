"""LiveMathematicianBench: choose the right statement of a theorem. The label must match."""

import random
from pathlib import Path
from string import ascii_uppercase

from examples.task_kinds.common import ANSWER_FORMAT, Row, load_rows, main
from openclaw_skill.tasks import Task, TaskSet, choice


def to_task(row: Row, _: Path) -> Task:
    """Leaves out the row's `theorem` and `sketch`, which give the answer away."""
    task_id, question = f"{row['month']}-{row['no']}", row["mcq"]
    correct = question["correct_choice"]["text"]
    # In the published files the correct choice is always A, and is kept apart from the others.
    texts = list(dict.fromkeys([correct, *(other["text"] for other in question["choices"])]))
    random.Random(task_id).shuffle(texts)
    listed = "\n".join(f"{label}. {text}" for label, text in zip(ascii_uppercase, texts, strict=False))
    prompt = f"{question['question']}\n\n{listed}\n\nAnswer with one letter. {ANSWER_FORMAT}"
    return Task(prompt, ascii_uppercase[texts.index(correct)], id=task_id, verifier=choice)


def load(data: str | Path) -> TaskSet:
    return load_rows(data, to_task)


if __name__ == "__main__":
    main(load, __doc__)
