"""A task that can be checked."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass, field
from pathlib import PurePosixPath
from typing import Any, Protocol

from langchain_core.tools import BaseTool

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.tasks.score import Verifier
from openclaw_skill.tasks.verifiers import exact_match


@dataclass(frozen=True)
class Subtask:
    """One ordered step of a task, with the author's own check if there is one."""

    prompt: str
    verifier: Verifier | None = None
    name: str = ""  # the same step has the same name in every task of a family


@dataclass(frozen=True)
class Turn:
    prompt: str
    fresh: bool = False  # start a new conversation in the same workspace


class Environment(Protocol):
    """Something stateful that one rollout acts on, such as a game."""

    @property
    def tools(self) -> Sequence[BaseTool]: ...


@dataclass(frozen=True)
class Task:
    prompt: str
    answers: Sequence[str] = ()
    _: KW_ONLY
    id: str = ""  # by default, a hash of the prompt and files
    verifier: Verifier = exact_match
    family: str = ""  # tasks of one family are solved by the same procedure
    subtasks: Sequence[Subtask] = ()
    files: Mapping[str, str | bytes] = field(default_factory=dict, repr=False)
    setup: str = ""  # a command that prepares the workspace before the agent starts
    tools: Sequence[str] | None = None  # sandbox tools by name; None gives a workspace the basic four
    image: str | None = None  # the container image that the task needs
    pictures: Sequence[str] = field(default=(), repr=False)  # data URLs shown with the prompt
    followups: Sequence[Turn] = ()
    environment: Callable[[], AbstractAsyncContextManager[Environment]] | None = None
    max_turns: int = 30  # model calls for each prompt
    timeout: float | None = None  # seconds of the agent's own work
    unrunnable: str = ""  # why the task cannot run here; it is then reported, not scored
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        answers = [self.answers] if isinstance(self.answers, str | int | float) else self.answers
        object.__setattr__(self, "answers", tuple(map(str, answers)))
        if not self.id:
            object.__setattr__(self, "id", fingerprint(self.prompt, self.files, self.pictures)[:12])
        if not self.prompt.strip():
            raise InputError(f"task {self.id} has an empty prompt")
        for path in self.files:
            if path.startswith("/") or ".." in PurePosixPath(path).parts:
                raise InputError(f"task {self.id} puts a file outside its workspace: {path}")

    @property
    def turns(self) -> tuple[Turn, ...]:
        return (Turn(self.prompt), *self.followups)

    @property
    def needs_sandbox(self) -> bool:
        wanted = self.files or self.setup or self.tools or self.image
        return bool(wanted or getattr(self.verifier, "needs_sandbox", False))
