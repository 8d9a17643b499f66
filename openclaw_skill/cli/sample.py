"""The `sample` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from openclaw_skill.cli.common import JsonFlag, show


def sample(
    out: Annotated[Path, Option(metavar="FILE", help="The CSV file to write.")] = Path("branches.csv"),
    as_json: JsonFlag = False,
) -> None:
    """Write the tutorial's tasks, which are model-written, as a file to try commands on."""
    from openclaw_skill.tasks.samples import sample as write_sample

    path = write_sample(out)
    show(as_json, {"tasks": path}, path)
