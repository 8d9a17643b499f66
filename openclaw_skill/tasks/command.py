"""A verifier that runs a command in the sandbox."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from openclaw_skill.tasks.checking import checking
from openclaw_skill.tasks.score import Attempt, Score

_FEEDBACK_CHARACTERS = 2000


@dataclass(frozen=True)
class Command:
    """Exit status 0 passes, and the output is the feedback. The agent's reply is in the file `$ANSWER_FILE`.

    It runs in a copy of the workspace, with `files` (tests, answer keys) that the agent never sees, and
    without the settings, stand-in modules and links that the agent planted.
    """

    command: str
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    timeout: float = 60
    needs_sandbox: ClassVar[bool] = True

    async def __call__(self, attempt: Attempt) -> Score:
        answer_file = "/tmp/answer.txt"
        hidden = {path: data.encode() if isinstance(data, str) else data for path, data in self.files.items()}
        async with checking(attempt, self.command, hidden) as bench:
            await bench.sandbox.write(answer_file, attempt.answer.encode(errors="replace"))
            environment = {"ANSWER_FILE": answer_file}
            result = await bench.sandbox.exec(self.command, timeout=self.timeout, env=environment)
        passed = float(result.exit_code == 0 and not result.timed_out)
        output = "The check timed out." if result.timed_out else (result.stdout + result.stderr).strip()
        return Score(passed, f"{output[-_FEEDBACK_CHARACTERS:]}\n{bench.note}".strip(), {"command": passed})
