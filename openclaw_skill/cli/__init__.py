"""The `openclaw-skill` command: arguments and display, no logic."""

import gc
import logging
import os
import sys

from openclaw_skill.errors import InputError, OpenClawSkillError
from openclaw_skill.redaction import redact
from openclaw_skill.terminal import printable


def main() -> None:
    from openclaw_skill.cli.app import app

    _configure_process()
    try:
        app()
    except (OpenClawSkillError, OSError) as error:
        # LangGraph adds a note of its own for each node that an error passes through.
        advice = [note for note in getattr(error, "__notes__", ()) if not note.startswith("During task")]
        text = ". ".join([str(error), *advice[:1]])
        print(f"error: {printable(' '.join(redact(text).split()))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _configure_process() -> None:
    """The library changes no setting of the process. This process is the command's own."""
    # A result must not be lost to a console that cannot show one of its characters.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(100_000)  # a run keeps many small objects, and scanning them slows a large resume
    os.environ.setdefault("TQDM_DELAY", "5")  # bars for downloads, but not for loading cached weights
    # In an outage this warning blames the server's version.
    logging.getLogger("langsmith.client").addFilter(lambda log: "Run compression" not in log.getMessage())
