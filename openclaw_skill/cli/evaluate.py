"""`openclaw-skill eval`."""

from typing import Annotated

from typer import Option

from openclaw_skill.cli.common import (
    AgentName,
    ModelSpec,
    RunFlags,
    SkillPath,
    TaskFlags,
    only,
    require_complete,
    show,
    with_flag_groups,
)


@with_flag_groups
def evaluate(
    source: TaskFlags,
    run: RunFlags,
    model: ModelSpec = None,
    skill: SkillPath = None,
    runs: Annotated[int, Option(metavar="N", help="Rollouts for each task.")] = 1,
    agent: AgentName = None,
    preset: Annotated[str, Option(hidden=True)] = "default",  # shared by all commands; both score alike
) -> None:
    """Score a model, with or without skills. A folder of splits is scored on its test split."""
    from openclaw_skill.graphs import evaluation

    tasks = source.load()
    with run.running(source.judge) as options:
        result = evaluation.evaluate(
            tasks,
            only("--model", model),
            agent=agent,
            skills=only("--skill", skill),
            runs=runs,
            out=run.folder("eval"),
            **options,
        )
    if run.dry_run:
        run.show(result)
    data, text = result.to_json(), str(result)
    if any(task.family for task in result.tasks):
        from openclaw_skill.tasks.suites import suite_table

        table = suite_table(result.tasks)
        data, text = {**data, "table": table.to_json()}, f"{table}\n\n{text}"
    show(run.as_json, data, text)
    require_complete(result)
