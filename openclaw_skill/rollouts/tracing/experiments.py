"""An evaluation as a LangSmith experiment: one row for each rollout, over a data set of its tasks."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import PurePath
from uuid import UUID, uuid4, uuid5

from langsmith import Client, RunTree
from langsmith.utils import LangSmithNotFoundError

from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.rollouts.rollout import Rollout
from openclaw_skill.rollouts.store import Json
from openclaw_skill.rollouts.tracing.client import scrubbed
from openclaw_skill.tasks import Task

EXAMPLE = "langsmith_example"  # in `Task.metadata`: the id, dataset_id, inputs and outputs of its example


def upload_experiment(
    client: Client,
    name: str,
    metadata: Json,
    tasks_name: str,
    rows: Sequence[tuple[Task, Rollout, Json]],
    score: Callable[[RunTree, Rollout], None],
) -> None:
    """Rows are made from results, so a rollout that came from the store appears as well."""
    dataset, examples = _dataset(client, tasks_name, list({task.id: task for task, _, _ in rows}.values()))
    project = client.create_project(
        f"{name} {uuid4().hex[:6]}", reference_dataset_id=dataset, metadata=metadata
    )
    for task, rollout, labels in rows:
        start = datetime.now(UTC)
        row = RunTree(
            name=task.id,
            inputs=_inputs(task),
            outputs={"answer": rollout.answer},
            error=rollout.error,
            start_time=start,
            end_time=start + timedelta(seconds=rollout.seconds),
            reference_example_id=examples[task.id],
            extra={"metadata": labels},
            project_name=project.name,
            ls_client=client,
        )
        row.post()
        score(row, rollout)
    client.update_project(project.id, metadata=metadata, end_time=datetime.now(UTC))


def _inputs(task: Task) -> Json:
    return task.metadata[EXAMPLE]["inputs"] if EXAMPLE in task.metadata else {"question": task.prompt}


def _dataset(client: Client, name: str, tasks: Sequence[Task]) -> tuple[UUID, dict[str, UUID]]:
    """The data set that the tasks came from, or else one named after their content, made once."""
    sources = {task.metadata.get(EXAMPLE, {}).get("dataset_id") for task in tasks}
    if len(sources) == 1 and (source := sources.pop()):
        return UUID(source), {task.id: UUID(task.metadata[EXAMPLE]["id"]) for task in tasks}
    content = {task.id: (task.prompt, task.answers) for task in tasks}
    name = f"{PurePath(name).name[:40]} {fingerprint(content)[:8]}"
    try:
        dataset = client.read_dataset(dataset_name=name).id
    except LangSmithNotFoundError:
        dataset = client.create_dataset(name).id
    ids = {task.id: uuid5(dataset, task.id) for task in tasks}
    present = {example.id for example in client.list_examples(dataset_id=dataset)}
    # The client hides a run's content if the user asked for that, but not an example's.
    missing = [
        {
            "id": ids[task.id],
            "inputs": client._hide_run_inputs(scrubbed(_inputs(task))),
            "reference_outputs": client._hide_run_outputs(scrubbed({"answers": list(task.answers)})),
            "metadata": {"task": task.id, "family": task.family},
        }
        for task in tasks
        if ids[task.id] not in present
    ]
    if missing:
        client.create_examples(dataset_id=dataset, examples=missing)
    return dataset, ids
