"""A LangSmith data set as tasks."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langsmith import Client
from langsmith.schemas import Example

from openclaw_skill.errors import InputError
from openclaw_skill.review.langsmith.reading import as_messages, reading
from openclaw_skill.rollouts.tracing import EXAMPLE
from openclaw_skill.tasks import Task, TaskSet, Verifier
from openclaw_skill.tasks.cells import Row, column_name
from openclaw_skill.tasks.columns import Columns
from openclaw_skill.tasks.conversation_cells import ignored_columns
from openclaw_skill.tasks.loading import explain_columns
from openclaw_skill.tasks.rows import first_position, named_verifier, task_from_row
from openclaw_skill.tasks.tables import SPLIT_NAMES

_CHOSEN_HERE = ("question", "answer", "answers")


def load_dataset(
    name: str,
    *,
    columns: Mapping[str, str] | None = None,
    verifier: str | Verifier | None = None,
    client: Client | None = None,
) -> TaskSet:
    """Each example is read like a row of a task file. A lone input or output can have any name."""
    with reading(f"data set {name!r}", client) as client:
        examples = sorted(client.list_examples(dataset_name=name), key=lambda example: example.id)
    if not examples:
        raise InputError(f"data set {name!r} has no examples")
    check = named_verifier(verifier) if isinstance(verifier, str) else verifier
    splits: dict[str, list[Task]] = defaultdict(list)
    columns = columns or {}
    rows, sources = zip(*(_row(example, columns) for example in examples), strict=True)
    others = Columns(
        {field: key for field, key in columns.items() if field not in _CHOSEN_HERE}, ignored_columns(rows)
    )
    first = first_position(rows, others)
    for example, row, source in zip(examples, rows, sources, strict=True):
        labels = (example.metadata or {}).get("dataset_split") or []
        named = {SPLIT_NAMES.get(column_name(label)) for label in labels}
        # An example in two splits goes to the one that is better guarded.
        split = next((split for split in ("test", "val", "train") if split in named), "")
        task = task_from_row(row, others, check, str(example.id), first)
        splits[split].append(replace(task, metadata={EXAMPLE: source}))
    explain_columns(name, rows, others)
    if set(splits) == {""}:
        return TaskSet(unsplit=splits[""], name=name)
    return TaskSet([*splits["train"], *splits[""]], splits["val"], splits["test"], name=name)


def _row(example: Example, columns: Mapping[str, str]) -> tuple[Row, dict[str, Any]]:
    """The example's cells, and what its task remembers of it."""
    inputs, outputs = example.inputs or {}, example.outputs or {}
    # Only the inputs reach the agent: a reference output may have a "context" or "files" of its own.
    question = _column("question", inputs, columns, "inputs")
    answer = _column("answer", outputs, columns, "outputs") if outputs else None
    cells = {column_name(key): _text(value) for key, value in inputs.items() if key != question}
    cells |= {"question": _text(inputs[question]), "answers": None, "answer": None}
    if answer:
        lists_several = "answers" in (column_name(answer), *columns)
        cells["answers" if lists_several else "answer"] = _text(outputs[answer])
    source = {"id": str(example.id), "dataset_id": str(example.dataset_id), "answer_key": answer}
    return Row(f"example {example.id}", cells), {**source, "inputs": inputs, "outputs": outputs}


def _column(field: str, values: Mapping[str, Any], columns: Mapping[str, str], side: str) -> str:
    wanted = Columns(columns).names(field)
    keys = [key for key in values if column_name(key) in wanted] or ([] if field in columns else list(values))
    if len(keys) != 1:
        raise InputError(
            f"which of the {side} ({', '.join(values)}) is the {field}? Pass columns={{{field!r}: ...}}"
        )
    return keys[0]


def _text(value: Any) -> Any:
    """A chat data set holds messages, where others hold text."""
    messages = as_messages(value)
    if len(messages) > 1:
        return "\n\n".join(f"{message.type}: {message.text}" for message in messages)
    return messages[0].text if messages else value
