"""`openclaw-skill apply`."""

from pathlib import Path
from typing import Annotated

from typer import Option, confirm, echo

from openclaw_skill.cli.common import JsonFlag, RunFolder, printable, show


def apply(
    run: RunFolder,
    job: Annotated[str | None, Option(metavar="ID", help="An earlier job of the run folder.")] = None,
    to: Annotated[Path | None, Option(metavar="FOLDER", help="Where the skills are, if they moved.")] = None,
    undo: Annotated[bool, Option("--undo", help="Put the files back as they were.")] = False,
    approve: Annotated[bool, Option("--approve", help="Show the diff, and ask before writing.")] = False,
    force: Annotated[bool, Option("--force", help="Even if unproven. Never if `worse`.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a result back to the folder that its skills came from, and show the diff."""
    from openclaw_skill.review import applying

    done = applying.apply(run, job=job, to=to, undo=undo, force=force, approve=_ask if approve else None)
    show(as_json, done.to_json(), done if approve else f"{done.diff}{done}")


def _ask(diff: str) -> bool:
    echo(printable(diff), err=True)
    return confirm("Write these changes?", err=True)
