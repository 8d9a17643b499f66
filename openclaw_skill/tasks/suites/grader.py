"""A task's automated checks. They may run the agent's code, so they get a sandbox of their own."""

import json
import math
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files

from openclaw_skill.errors import VerifierError
from openclaw_skill.sandboxes.base import WORKSPACE
from openclaw_skill.tasks.checking import checking
from openclaw_skill.tasks.score import Attempt, Score
from openclaw_skill.tasks.suites.events import openclaw_events

_FOLDER = "/tmp/grader"
_SCRIPT = files(__package__).joinpath("call_grader.py").read_bytes()


@dataclass(frozen=True)
class Grader:
    source: str = field(repr=False)
    answer_keys: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # by the global that names it
    timeout: float = 300

    async def __call__(self, attempt: Attempt) -> Score:
        # The agent's code, which a grader may run, must not know where to leave a result of its own.
        result_file = f"{_FOLDER}/{secrets.token_hex(8)}.json"
        job = {
            "source": self.source,
            "globals": {name: f"{_FOLDER}/{name}" for name in self.answer_keys},
            "transcript": openclaw_events(attempt.messages),
            "workspace": WORKSPACE,
            "result": result_file,
        }
        keys = {f"{_FOLDER}/{name}": data for name, data in self.answer_keys.items()}
        async with checking(attempt, self.source, keys) as bench:
            sandbox = bench.sandbox
            await sandbox.write(f"{_FOLDER}/call.py", _SCRIPT)
            await sandbox.write(f"{_FOLDER}/job.json", json.dumps(job, default=str).encode())
            # Not from the workspace, where a file of the agent's could stand in for a module.
            ran = await sandbox.exec(f"python3 call.py {_FOLDER}", cwd=_FOLDER, timeout=self.timeout)
            try:
                result = json.loads(await sandbox.read(result_file))
            except (OSError, ValueError):
                complaint = ran.stderr.strip().rpartition("\n")[2] or f"exit status {ran.exit_code}"
                cause = f"no result in {self.timeout:g} s" if ran.timed_out else complaint[:300]
                raise VerifierError(f"the grader crashed: {cause}") from None
        return _score(result["counted"], result["criteria"])


def _score(counted: list[float], criteria: dict[str, float]) -> Score:
    if not all(map(math.isfinite, criteria.values())):
        raise VerifierError("the grader returned a value that is not a finite number")
    mean = sum(counted) / len(counted) if counted else 0.0
    unmet = ", ".join(f"{name} ({value:.2g})" for name, value in criteria.items() if value < 1)
    return Score(min(1.0, max(0.0, mean)), f"Checks not fully met: {unmet}." if unmet else "", criteria)
