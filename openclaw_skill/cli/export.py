"""`openclaw-skill export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from openclaw_skill.cli.common import JsonFlag, RunFolder, show

_TO = (
    "openclaw, codex, claude-code or deepagents; repeat it for several. DIR is then a project or home folder."
)


def export(
    run: RunFolder,
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the skill folders go.")],
    to: Annotated[list[str] | None, Option(metavar="AGENT", help=_TO)] = None,
    force: Annotated[bool, Option("--force", help="Even if unproven. Never if `worse`.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Copy a run's skills to where an agent looks for them."""
    from openclaw_skill.review.export import export_skills

    written = [str(path) for path in export_skills(run, folder, to or (), force=force)]
    show(as_json, {"skills": written}, "\n".join(written))
