"""`openclaw-skill tasks`."""

from pathlib import Path
from typing import Annotated

from typer import Option, confirm, echo

from openclaw_skill.cli.common import DryRun, JsonFlag, MaxCost, ModelSpec, RunFlags, only, show
from openclaw_skill.terminal import printable


def tasks(
    from_logs: Annotated[
        Path | None, Option(metavar="DIR", help="Logs of Claude Code, Codex or OpenClaw.")
    ] = None,
    from_traces: Annotated[str | None, Option(metavar="PROJECT", help="A LangSmith project.")] = None,
    from_skill: Annotated[Path | None, Option(metavar="PATH", help="A skill, or a folder of them.")] = None,
    describe: Annotated[str | None, Option(metavar="TEXT", help="What the agent is for.")] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The JSONL file to add to.")] = Path("tasks.jsonl"),
    model: ModelSpec = None,
    judge: Annotated[str | None, Option(metavar="SPEC", help="Tries rubrics. [default: the model]")] = None,
    count: Annotated[
        int | None,
        Option(metavar="N", help="To add from logs or traces (100), or to write for a skill (20)."),
    ] = None,
    days: Annotated[
        float | None, Option(metavar="N", help="How far back to read. [default: all logs, 30 for traces]")
    ] = None,
    feedback: Annotated[str | None, Option(metavar="KEY", help="The ratings' key in LangSmith.")] = None,
    scale: Annotated[tuple[float, float], Option(metavar="WORST BEST", help="Of the ratings.")] = (0, 1),
    approve: Annotated[bool, Option("--approve", help="Show what the model would get, and ask.")] = False,
    seed: Annotated[int, Option(help="Seeds the split and the model's samples.")] = 0,
    run: Annotated[Path, Option(metavar="DIR", help="The run folder.")] = Path("runs/tasks"),
    sandbox: Annotated[str | None, Option(metavar="NAME", help="local, docker, podman or e2b.")] = None,
    max_tokens: Annotated[int | None, Option(metavar="N", help="Input and output.")] = None,
    max_cost: MaxCost = None,
    max_seconds: Annotated[float | None, Option(metavar="N", help="Wall time.")] = None,
    concurrency: Annotated[int, Option(metavar="N", help="Sandboxes at once, and calls to the model.")] = 16,
    dry_run: DryRun = False,
    as_json: JsonFlag = False,
) -> None:
    """Write tasks from logs, traces, a skill or a description. Logs and traces need no model."""
    from openclaw_skill.mining import command

    flags = RunFlags(
        sandbox=sandbox,
        max_tokens=max_tokens,
        max_cost=max_cost,
        max_seconds=max_seconds,
        concurrency=concurrency,
        dry_run=dry_run,
    )
    with flags.running(judge) as options:
        result = command.tasks(
            from_logs=from_logs,
            from_traces=from_traces,
            from_skill=from_skill,
            describe=describe,
            out=out,
            model=only("--model", model),
            count=count,
            days=days,
            feedback=feedback,
            scale=scale,
            approve=_ask if approve else None,
            seed=seed,
            run=run,
            **options,
        )
    show(as_json, result.to_json(), result)


def _ask(text: str) -> bool:
    echo(printable(text), err=True)
    return confirm("Send it?", err=True)
