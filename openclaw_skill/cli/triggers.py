"""`openclaw-skill triggers`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from openclaw_skill.cli.common import SPEC, DryRun, JsonFlag, MaxCost, RunFlags, only, show


def triggers(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="A folder of skills.")],
    model: Annotated[list[str] | None, Option(metavar="SPEC", help=f"{SPEC} None: only measure.")] = None,
    requests: Annotated[Path | None, Option(metavar="FILE", help="Your own requests, as CSV.")] = None,
    per_skill: Annotated[int, Option(metavar="N", help="Requests to write for each skill.")] = 12,
    rounds: Annotated[int, Option(metavar="N", help="Rounds of rewriting.")] = 3,
    seed: Annotated[int, Option(help="Seeds the model's samples.")] = 0,
    out: Annotated[Path, Option(metavar="DIR", help="The run folder.")] = Path("runs/triggers"),
    max_tokens: Annotated[int | None, Option(metavar="N", help="Input and output.")] = None,
    max_cost: MaxCost = None,
    max_seconds: Annotated[float | None, Option(metavar="N", help="Wall time.")] = None,
    concurrency: Annotated[int, Option(metavar="N", help="Calls to the model at once.")] = 16,
    dry_run: DryRun = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure when each skill is chosen, and improve the descriptions. It needs no tasks."""
    from openclaw_skill.graphs.triggers import method

    with RunFlags(
        max_tokens=max_tokens,
        max_seconds=max_seconds,
        concurrency=concurrency,
        max_cost=max_cost,
        dry_run=dry_run,
    ).running() as options:
        result = method.triggers(
            folder,
            only("--model", model),
            requests=requests,
            per_skill=per_skill,
            rounds=rounds,
            seed=seed,
            out=out,
            **options,
        )
    show(as_json, result.to_json(), result)
