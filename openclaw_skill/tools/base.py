"""What tools share. A tool is a class: its fields are the arguments, and its docstring the description."""

import asyncio
import posixpath
from abc import abstractmethod
from dataclasses import dataclass
from shlex import quote
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, ToolException
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from openclaw_skill.bridge import run_sync
from openclaw_skill.sandboxes import SKILLS_DIR, WORKSPACE, Sandbox
from openclaw_skill.sandboxes.base import MB

MAX_FILE_MB = 64
MAX_CHARACTERS = 50_000

# The model's text, alone or with details for the transcript.
Reply = str | tuple[str, dict[str, Any]]

_turns: WeakValueDictionary[tuple[Sandbox, str, asyncio.AbstractEventLoop], asyncio.Lock] = (
    WeakValueDictionary()
)


@dataclass(frozen=True)
class Workbench:
    """What one rollout's tools work with."""

    sandbox: Sandbox
    background: bool  # whether the agent has `process` to follow a background command with
    search: BaseTool | None
    caller: str = ""

    async def shell(self, script: str, timeout: float = 60) -> str:
        """The output of one of the tools' own scripts. What it prints when it fails goes to the model."""
        result = await self.sandbox.exec(script, timeout=timeout)
        if result.exit_code:
            reason = result.stderr.strip() or f"Failed with exit code {result.exit_code}"
            raise ToolException("Timed out" if result.timed_out else reason)
        return result.stdout

    async def locate(self, path: str, *, reading: bool = False) -> str:
        """Where a path really leads, provided that the file tools may go there."""
        # As in the model's commands, `~` is the home folder and not a name.
        word = f"~/{quote(path[2:])}" if f"{path}/".startswith("~/") else quote(path or ".")
        real = (await self.shell(f"realpath -mz -- {word}")).removesuffix("\0")
        roots = (WORKSPACE, SKILLS_DIR) if reading else (WORKSPACE,)
        if not any(real == root or real.startswith(f"{root}/") for root in roots):
            raise ToolException(f"{path} is outside the workspace, {WORKSPACE}")
        return real

    async def load(self, real: str) -> str:
        """A located file's text. Bytes that are not UTF-8 survive the way back through `save`."""
        data = await self.sandbox.read(real)
        if len(data) > MAX_FILE_MB * MB:
            raise ToolException(f"{short(real)} is larger than {MAX_FILE_MB} MB; use exec")
        return data.decode(errors="surrogateescape")

    async def save(self, real: str, text: str) -> None:
        await self.sandbox.write(real, text.encode(errors="surrogateescape"))


class Arguments(BaseModel):
    # Models that know OpenClaw send options that mean nothing here, such as `host`; those are ignored.
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )


class ToolUse(Arguments):
    """One call of a tool."""

    name: ClassVar[str]

    @abstractmethod
    async def run(self, bench: Workbench) -> Reply:
        """Do the work. `ToolException` and `OSError` are the model's mistakes, and it is told of them."""


class SandboxTool(BaseTool):
    """Presents a `ToolUse` class to LangChain."""

    call: type[ToolUse] = Field(exclude=True)
    bench: Any = Field(exclude=True, repr=False)

    def get_input_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        return self.call  # LangChain would otherwise build a new pydantic model for each rollout

    def _run(self, /, **arguments: Any) -> tuple[str, dict[str, Any] | None]:
        return run_sync(self._arun(**arguments))

    async def _arun(self, /, **arguments: Any) -> tuple[str, dict[str, Any] | None]:
        # One at a time, so that the parallel calls of one turn neither race nor lose each other's edits.
        turn = _turns.setdefault(
            (self.bench.sandbox, self.bench.caller, asyncio.get_running_loop()), asyncio.Lock()
        )
        try:
            call = self.call.model_validate(
                {key: value for key, value in arguments.items() if value is not None}
            )
            async with turn:
                reply = await call.run(self.bench)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise ToolException(f"Invalid arguments. {'; '.join(problems)}") from error
        except OSError as error:
            raise ToolException(f"{short(error.filename or '')}: {error.strerror}") from error
        except UnicodeEncodeError as error:
            raise ToolException("The text is not valid Unicode") from error
        text, details = (reply, None) if isinstance(reply, str) else reply
        return printable(text), details


def printable(text: str) -> str:
    """Without the lone surrogates that JSON encoders and tokenizers reject."""
    return text.encode(errors="replace").decode()


def short(real: str) -> str:
    return posixpath.relpath(real, WORKSPACE) if real.startswith(WORKSPACE) else real


def clip(text: str, limit: int = MAX_CHARACTERS) -> str:
    """Keep both ends, since a long output's verdict usually comes last."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters left out]\n{text[-(limit // 2) :]}"
