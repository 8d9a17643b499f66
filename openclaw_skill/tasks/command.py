"""A verifier that runs a command in the sandbox."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from shlex import join
from typing import ClassVar

from openclaw_skill.tasks.score import Attempt, Score

_FEEDBACK_CHARACTERS = 2000


@dataclass(frozen=True)
class Command:
    """Exit status 0 passes, and the output is the feedback. The agent's reply is in the file `$ANSWER_FILE`.

    It runs in a copy of the workspace, with `files` (tests, answer keys) that the agent never sees.
    """

    command: str
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    timeout: float = 60
    needs_sandbox: ClassVar[bool] = True

    async def __call__(self, attempt: Attempt) -> Score:
        answer_file = "/tmp/answer.txt"
        async with attempt.fork() as sandbox:
            if self.files:  # the agent may have left a folder there, or a link to its own output
                await sandbox.exec(join(["rm", "-rf", "--", *self.files]))
            for path, content in self.files.items():
                data = content.encode() if isinstance(content, str) else content
                await sandbox.write(path, data, executable=data.startswith(b"#!"))
            await sandbox.write(answer_file, attempt.answer.encode(errors="replace"))
            result = await sandbox.exec(self.command, timeout=self.timeout, env={"ANSWER_FILE": answer_file})
        passed = float(result.exit_code == 0 and not result.timed_out)
        output = "The check timed out." if result.timed_out else (result.stdout + result.stderr).strip()
        return Score(passed, output[-_FEEDBACK_CHARACTERS:], {"command": passed})
