"""One run of a program in a sandbox, seen from outside: the requests it makes of its model.

Requests and replies travel as the sandbox's files, so the program needs no network and no key.
"""

import json
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from uuid import uuid4

from langchain_core.messages import AIMessage

from openclaw_skill.agents.outside.programs import MOUNTED
from openclaw_skill.agents.outside.wire import DIALECTS, Dialect, ModelRequest
from openclaw_skill.errors import SandboxError
from openclaw_skill.sandboxes.base import Sandbox

_RELAY = files(__package__).joinpath("relay.py").read_bytes()
# The job keeps the pipe open after the program ends, or the last line could be lost before it is read.
_START = """
mkfifo {folder}/events && export PATH={mounted}/bin:$PATH && set -m || exit
(python3 -I {folder}/relay.py >&3; echo "exit $?" >&3; exec sleep infinity) \\
    3<>{folder}/events <{folder}/prompt >{folder}/log 2>&1 &
echo $!
"""
_NOT_FOUND = b"HTTP/1.0 404 Not Found\r\n\r\n"


class BrokenLink(SandboxError):
    """The sandbox works, but the files that connect the program to its model are gone."""


@dataclass(frozen=True)
class Question:
    number: int
    dialect: Dialect
    request: ModelRequest


@dataclass
class ProgramLink:
    sandbox: Sandbox
    folder: str
    exit_code: int | None = None

    async def next_question(self, timeout: float) -> Question | None:
        """None once the program has ended. Raises `TimeoutError` if it is silent for `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while (left := deadline - time.monotonic()) > 0:
            event = await self.sandbox.exec(
                'read -r line <events && echo "$line"', cwd=self.folder, timeout=left
            )
            if event.timed_out:
                break
            match event.stdout.split():
                case ["exit", code]:
                    self.exit_code = int(code)
                    return None
                case [number, path] if dialect := DIALECTS.get(path):
                    body = json.loads(await self.sandbox.read(f"{self.folder}/{int(number)}.request"))
                    return Question(int(number), dialect, dialect.read(body))
                case [number, _]:  # extras such as counting tokens, which the programs do without
                    await self._respond(int(number), _NOT_FOUND)
                case _:
                    raise BrokenLink(f"the link to the agent broke: {' '.join(event.stderr.split())}")
        raise TimeoutError

    async def answer(self, question: Question, reply: AIMessage) -> None:
        if question.request.stream:
            kind, body = "text/event-stream", "".join(question.dialect.stream(reply, question.request))
        else:
            kind, body = "application/json", json.dumps(question.dialect.whole(reply, question.request))
        head = f"HTTP/1.0 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(body.encode())}\r\n\r\n"
        await self._respond(question.number, (head + body).encode())

    async def _respond(self, number: int, response: bytes) -> None:
        await self.sandbox.write(f"{self.folder}/{number}.reply", response)
        await self.sandbox.exec(f"cat {number}.reply >{number}.pipe", cwd=self.folder)

    async def last_words(self) -> str:
        without_stack = "grep -avE '^ *([0-9]+: 0x|at )' log | tail -c 400"
        return " ".join((await self.sandbox.exec(without_stack, cwd=self.folder)).stdout.split())


@asynccontextmanager
async def open_link(
    sandbox: Sandbox, launcher: str, prompt: str, env: Mapping[str, str]
) -> AsyncIterator[ProgramLink]:
    folder = f"/tmp/agent-{uuid4().hex[:8]}"
    staged = {"relay.py": _RELAY, "launch.sh": launcher.encode(), "prompt": prompt.encode(errors="replace")}
    for name, data in staged.items():
        await sandbox.write(f"{folder}/{name}", data)
    started = await sandbox.exec(_START.format(folder=folder, mounted=MOUNTED), env=env)
    if started.exit_code:
        raise SandboxError(f"the agent did not start: {' '.join(started.stderr.split())}")
    link = ProgramLink(sandbox, folder)
    try:
        yield link
    finally:
        # A program that finished may leave a server running for the verifier. One that did not is ended.
        target = int(started.stdout) * (-1 if link.exit_code is None else 1)
        with suppress(SandboxError):
            await sandbox.exec(f"kill -KILL -- {target}")
