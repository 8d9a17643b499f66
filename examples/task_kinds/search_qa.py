"""SearchQA: answer a quiz question from search results. SQuAD's exact match, with its F1 beside it."""

import re
from pathlib import Path

from examples.task_kinds.common import ANSWER_FORMAT, Row, answers, load_rows, main
from openclaw_skill.tasks import Task, TaskSet, squad


def to_task(row: Row, _: Path) -> Task:
    # The context marks each result with [DOC], its title with [TLE] and its text with [PAR].
    results = (re.sub(r"\s*\[(TLE|PAR)\]\s*", "\n", part).strip() for part in row["context"].split("[DOC]"))
    context = "\n\n".join(filter(None, results))
    prompt = f"Search results:\n\n{context}\n\nQuestion: {row['question']}\n{ANSWER_FORMAT}"
    return Task(prompt, answers(row["answers"]), id=row["id"], verifier=squad)


def load(data: str | Path) -> TaskSet:
    return load_rows(data, to_task)


if __name__ == "__main__":
    main(load, __doc__)
