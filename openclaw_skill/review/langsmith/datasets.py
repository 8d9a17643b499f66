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
from openclaw_skill.tasks.rows import Columns, named_verifier, task_from_row
from openclaw_skill.tasks.tables import SPLIT_NAMES, Row, column_name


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
    for example in examples:
        labels = (example.metadata or {}).get("dataset_split") or []
        named = {SPLIT_NAMES.get(column_name(label)) for label in labels}
        # An example in two splits goes to the one that is better guarded.
        split = next((split for split in ("test", "val", "train") if split in named), "")
        splits[split].append(_task(example, columns or {}, check))
    if set(splits) == {""}:
        return TaskSet(unsplit=splits[""], name=name)
    return TaskSet([*splits["train"], *splits[""]], splits["val"], splits["test"], name=name)


def _task(example: Example, columns: Mapping[str, str], verifier: Verifier | None) -> Task:
    inputs, outputs = example.inputs or {}, example.outputs or {}
    # Only the inputs reach the agent: a reference output may have a "context" or "files" of its own.
    cells = {column_name(key): _text(value) for key, value in inputs.items()}
    question = _column("question", inputs, columns, "inputs")
    answer = _column("answer", outputs, columns, "outputs") if outputs else None
    cells |= {"question": _text(inputs[question]), "answers": _text(outputs[answer]) if answer else None}
    row = Row(f"example {example.id}", cells)
    others = Columns({field: key for field, key in columns.items() if field not in ("question", "answer")})
    task = task_from_row(row, others, verifier, str(example.id))
    source = {"id": str(example.id), "dataset_id": str(example.dataset_id), "answer_key": answer}
    return replace(task, metadata={EXAMPLE: {**source, "inputs": inputs, "outputs": outputs}})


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
