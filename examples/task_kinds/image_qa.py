"""DocVQA: answer a question about a scanned page. Passes at ANLS 0.999, with ANLS itself beside it."""

import base64
import mimetypes
from pathlib import Path

from examples.task_kinds.common import ANSWER_FORMAT, Row, answers, load_rows, main
from openclaw_skill.tasks import Attempt, Score, Task, TaskSet
from openclaw_skill.tasks.verifiers import final_answer


def edit_distance(first: str, second: str) -> int:
    above = list(range(len(second) + 1))
    for number, letter in enumerate(first, 1):
        row = [number]
        for column, other in enumerate(second):
            row.append(min(row[-1] + 1, above[column + 1] + 1, above[column] + (letter != other)))
        above = row
    return above[-1]


def similarity(given: str, expected: str) -> float:
    """Normalised Levenshtein similarity, or 0 once half of the text is wrong."""
    first, second = (" ".join(text.lower().split()) for text in (given, expected))
    distance = edit_distance(first, second) / max(len(first), len(second), 1)
    return 1 - distance if distance < 0.5 else 0.0


def anls(attempt: Attempt) -> Score:
    best = max(similarity(final_answer(attempt.answer), answer) for answer in attempt.task.answers)
    passed = best >= 0.999
    return Score(float(passed), "" if passed else f"Expected: {attempt.task.answers[0]}", {"anls": best})


def to_task(row: Row, root: Path) -> Task:
    image = root / row["image_path"]
    url = f"data:{mimetypes.guess_type(image)[0]};base64,{base64.b64encode(image.read_bytes()).decode()}"
    prompt = f"{row['question']}\n{ANSWER_FORMAT}"
    return Task(prompt, answers(row["answer"]), id=row["questionid"], verifier=anls, pictures=[url])


def load(data: str | Path) -> TaskSet:
    return load_rows(data, to_task)


if __name__ == "__main__":
    main(load, __doc__)
