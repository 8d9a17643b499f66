"""Runs inside the sandbox: calls a task's `grade` function and writes down what it returned."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Any


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
    # A grader may run the agent's code, which must neither read the job nor put a module beside this script.
    (folder / "job.json").unlink()
    sys.path[:] = [place for place in sys.path if place != str(folder)]
    namespace: dict[str, Any] = dict(job["globals"])
    exec(compile(job["source"], "<grader>", "exec"), namespace)
    if "grade" not in namespace:
        sys.exit("it defines no function grade(transcript, workspace_path)")
    returned = namespace["grade"](job["transcript"], job["workspace"])
    if not isinstance(returned, dict):
        sys.exit(f"it returned {type(returned).__name__}, not a dict of criteria")
    # Upstream averages plain numbers only, but lists whatever converts to one.
    counted = [float(value) for value in returned.values() if isinstance(value, (int, float))]
    criteria = {}
    for name, value in returned.items():
        with contextlib.suppress(TypeError, ValueError):
            criteria[str(name)] = float(value)
    Path(job["result"]).write_text(json.dumps({"counted": counted, "criteria": criteria}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
