"""`exec`, and `process` for the commands that it leaves running."""

import re
from pathlib import Path
from shlex import join, quote
from typing import Literal

from langchain_core.tools import ToolException
from pydantic import AliasChoices, Field

from openclaw_skill.sandboxes import WORKSPACE
from openclaw_skill.tools.base import Reply, ToolUse, Workbench, clip
from openclaw_skill.tools.files import MAX_LINES, excerpt

DEFAULT_TIMEOUT = 120
MAX_TIMEOUT = 1800
BACKGROUND_ARGUMENTS = ("background", "yieldMs")
_OUTPUT = 16_000
_SESSIONS = Path(__file__).with_name("sessions.sh").read_text()
_KEYS = {"enter": "\n", "return": "\n", "tab": "\t", "space": " ", "escape": "\x1b", "backspace": "\x7f"}


class Exec(ToolUse):
    """Run a bash command."""

    name = "exec"
    command: str = Field(min_length=1)
    # Told nothing of it, Granite makes one up.
    workdir: str = Field(WORKSPACE, description='"." by default: the workspace, where the files are')
    env: dict[str, str] = Field(default_factory=dict)
    timeout_seconds: float = Field(0, ge=0, validation_alias=AliasChoices("timeoutSeconds", "timeout"))
    background: bool = Field(False, description="Return at once, and follow the command with process")
    yield_ms: int = Field(0, ge=0, description="Move the command to the background after this long")

    async def run(self, bench: Workbench) -> Reply:
        if bench.background and (self.background or self.yield_ms):
            variables = [f"{name}={text}" for name, text in self.env.items()]
            command = ["env", "--", *variables, "bash", "-c", "--", self.command]
            session = await _session(bench, "start", self.workdir or ".", self.timeout_seconds, *command)
            if self.background:
                return f"Running as session {session}", {"sessionId": session}
            return await _poll(bench, session, self.yield_ms)
        timeout = min(self.timeout_seconds or DEFAULT_TIMEOUT, MAX_TIMEOUT)
        # One stream keeps errors in their place among the output, as on a terminal.
        result = await bench.sandbox.exec(
            f"exec 2>&1; {self.command}", timeout=timeout, cwd=self.workdir, env=self.env
        )
        output = result.stdout + result.stderr.replace("exec 2>&1; ", "")
        notes = ["the output was cut"] if result.truncated else []
        if result.timed_out:
            notes.append(f"timed out after {timeout:g} s")
        elif result.exit_code:
            notes.append(f"exit code {result.exit_code}")
        return _report(output, notes), {"exitCode": result.exit_code}


class Process(ToolUse):
    """Follow or steer a command that exec left running in the background."""

    name = "process"
    action: Literal["list", "poll", "log", "write", "send-keys", "submit", "paste", "kill", "clear", "remove"]
    session_id: str = ""
    data: str = Field("", description="Input, for write")
    keys: list[str] = Field(default_factory=list, description="For send-keys, such as Enter or C-c")
    text: str = Field("", description="Input, for paste")
    eof: bool = Field(False, description="Close the input after writing")
    offset: int = Field(1, ge=0, description="First line, for log")
    limit: int = Field(MAX_LINES, ge=1, description="Number of lines, for log")
    timeout: int = Field(0, ge=0, description="Milliseconds that poll waits for the command to end")

    async def run(self, bench: Workbench) -> Reply:
        if self.action == "list":
            return await _session(bench, "list") or "(no sessions)"
        session = self.session_id
        if not re.fullmatch(r"p\d+", session):
            raise ToolException("sessionId must name a session; the action list shows them")
        match self.action:
            case "poll":
                return await _poll(bench, session, self.timeout)
            case "log":
                log = await _session(bench, "log", session)
                return excerpt(log, self.offset, self.limit, "offset") if log else "(no output)"
            case "kill" | "clear" | "remove":
                return await _session(bench, self.action, session)
            case "send-keys":
                for key in self.keys:
                    step = {"c-c": ["interrupt", session], "c-d": ["close", session]}.get(key.lower())
                    await _session(bench, *step or ["send", session, _KEYS.get(key.lower(), key)])
            case _:
                ending = "\n" if self.action == "submit" else ""
                await _session(bench, "send", session, (self.data or self.text) + ending)
                if self.eof:
                    await _session(bench, "close", session)
        return f"Sent to session {session}"


async def _poll(bench: Workbench, session: str, milliseconds: int) -> Reply:
    seconds = min(milliseconds, MAX_TIMEOUT * 1000) / 1000
    state, _, output = (await _session(bench, "poll", session, seconds, waiting=seconds)).partition("\n")
    if not state.isdigit():
        return _report(output, [f"session {session} is still running"]), {"sessionId": session}
    return _report(output, [f"exit code {state}"]), {"sessionId": session, "exitCode": int(state)}


async def _session(bench: Workbench, *words: object, waiting: float = 0) -> str:
    script = f"bash -c {quote(_SESSIONS)} process {join(map(str, words))}"
    return await bench.shell(script, timeout=waiting + 30)


def _report(output: str, notes: list[str]) -> str:
    lines = [clip(output.rstrip("\n"), _OUTPUT), f"({'; '.join(notes)})" if notes else ""]
    return "\n".join(filter(None, lines)) or "(no output)"
