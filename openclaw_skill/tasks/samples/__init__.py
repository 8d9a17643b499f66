"""The tutorial's tasks."""

from importlib.resources import files
from pathlib import Path

from openclaw_skill.errors import InputError

_NAME = "branches.csv"


def sample(out: str | Path = _NAME) -> Path:
    """Write 90 model-written sample tasks as a CSV file, and return its path.

    Each asks for a git branch's name, by a made-up team's convention that no model can know.

    Args:
        out: The file to write. One that holds anything else is never replaced.
    """
    path, rows = Path(out).expanduser(), (files(__name__) / _NAME).read_bytes()
    if path.suffix.lower() != ".csv":
        raise InputError(f"the sample's file name ends in .csv, and {path} does not")
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(rows)
        elif path.read_bytes() != rows:
            raise InputError(f"{path} holds something else: choose another file for the sample")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return path
