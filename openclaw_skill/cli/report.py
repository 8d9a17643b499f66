"""The `report` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from openclaw_skill.cli.common import JsonFlag, RunFolder, show


def report(
    run: RunFolder,
    out: Annotated[Path | None, Option(metavar="FILE", help="In place of RUN/report.html.")] = None,
    job: Annotated[str | None, Option(metavar="ID", help="In place of the folder's latest job.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a run, finished or not, as one self-contained HTML page."""
    from openclaw_skill.review.report import report as write_report

    page = write_report(run, out, job=job)
    show(as_json, {"report": page}, page)
