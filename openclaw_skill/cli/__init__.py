"""The `openclaw-skill` command: arguments and display, no logic."""

import sys

from openclaw_skill.errors import InputError, OpenClawSkillError
from openclaw_skill.redaction import redact


def main() -> None:
    from openclaw_skill.cli.app import app
    from openclaw_skill.cli.common import printable

    # A result must not be lost to a console that cannot show one of its characters.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (OpenClawSkillError, OSError) as error:
        print(f"error: {printable(' '.join(redact(str(error)).split()))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
