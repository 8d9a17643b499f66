"""A task that can be checked."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncContextDecorator
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from itertools import compress
from numbers import Integral, Real
from operator import attrgetter, is_not
from pathlib import PurePosixPath
from typing import Any, Protocol

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.tasks.history import as_history
from openclaw_skill.tasks.open_eval import as_verifier
from openclaw_skill.tasks.score import Verifier
from openclaw_skill.tasks.simulated_user import SimulatedUser
from openclaw_skill.tasks.verifiers import exact_match

# They enter a key only when they are set, so that other tasks' stored results stay theirs.
CONVERSATION_FIELDS = ("history", "user", "interrupts")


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
    followups: Sequence[Turn | str] = ()  # `turns` gives each as a `Turn`
    environment: Callable[[], AbstractAsyncContextManager[Environment]] | None = None
    max_turns: int = 30  # model calls for each prompt
    timeout: float | None = None  # seconds of the agent's own work
    unrunnable: str = ""  # why the task cannot run here; it is then reported, not scored
    metadata: Mapping[str, Any] = field(default_factory=dict)
    history: Sequence[BaseMessage] = field(default=(), repr=False)  # also as dicts or (role, text) pairs
    user: SimulatedUser | None = None  # or its goal, as text; with an empty prompt it speaks first
    interrupts: Sequence[object] = ()  # the answers to a graph's interrupts, in order; the last one repeats

    def __post_init__(self) -> None:
        if not isinstance(self.prompt, str):
            raise InputError(f"a task's prompt must be text, not {self.prompt!r:.60}")
        given = list(compress(_DEFAULTS, map(is_not, _values_of(self), _DEFAULTS.values())))
        for name in filter(_TIDIED.__contains__, given):
            object.__setattr__(self, name, _TIDIED[name](getattr(self, name)))
        for name in filter(_FIELDS.__contains__, given):
            wanted, holds = _FIELDS[name]
            if not holds(value := getattr(self, name)):
                task = self.id or repr(self.prompt[:40])
                raise InputError(f"task {task}: {name} must be {wanted}, not {value!r:.60}")
        if self.user and not self.prompt.strip():
            object.__setattr__(self, "prompt", self.user.goal)
            object.__setattr__(self, "user", replace(self.user, opens=True))
        if not self.id:
            object.__setattr__(self, "id", self.default_id)
        if not self.prompt.strip():
            raise InputError(f"task {self.id} has an empty prompt")
        for path in self.files:
            if path.startswith("/") or ".." in PurePosixPath(path).parts:
                raise InputError(f"task {self.id} puts a file outside its workspace: {path}")

    @property
    def default_id(self) -> str:
        return fingerprint(self.prompt, self.files, self.pictures)[:12]

    @property
    def identity(self) -> object:
        values = [getattr(self, name) for name in _DEFAULTS if name not in CONVERSATION_FIELDS]
        return type(self), [*values, self.conversation] if self.conversation else values

    @property
    def conversation(self) -> dict[str, object]:
        """The `CONVERSATION_FIELDS` as they enter a key, if any is set."""
        if not (self.history or self.user or self.interrupts):
            return {}
        said = [(m.type, m.content, getattr(m, "tool_calls", [])) for m in self.history]
        return {"history": said, "user": self.user, "interrupts": self.interrupts}

    @property
    def turns(self) -> tuple[Turn, ...]:
        return tuple(Turn(turn) if isinstance(turn, str) else turn for turn in (self.prompt, *self.followups))

    @property
    def needs_sandbox(self) -> bool:
        wanted = self.files or self.setup or self.tools or self.image
        return bool(wanted or getattr(self.verifier, "needs_sandbox", False))


def _listed(value: object, from_text: Callable[[str], object] | None = None) -> Sequence[object]:
    """One item stands for a list of it. A list that needs no change stays the same list."""
    if isinstance(value, (list, tuple)):
        items = value
    elif isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        items = () if value is None else (value,)
    else:
        items = tuple(value)
    if from_text and any(isinstance(item, str) for item in items):
        return tuple(from_text(item) if isinstance(item, str) else item for item in items)
    return items


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _all_prompts(kind: type[Turn | Subtask]) -> Callable[[Sequence[object]], bool]:
    return lambda items: all(isinstance(i, kind) and _is_text(i.prompt) and i.prompt.strip() for i in items)


def _opens_environment(value: object) -> bool:
    """What a call of an `asynccontextmanager` gives can be called too, but opens only once."""
    return value is None or (callable(value) and not isinstance(value, AsyncContextDecorator))


def _are_files(files: object) -> bool:
    return isinstance(files, Mapping) and all(
        isinstance(path, str) and isinstance(content, str | bytes) for path, content in files.items()
    )


_DEFAULTS = {one.name: one.default for one in fields(Task)}  # they need no check
_values_of = attrgetter(*_DEFAULTS)
_TIDIED: dict[str, Callable[[Any], object]] = {
    "answers": lambda v: tuple(map(str, _listed(v))),
    **dict.fromkeys(("id", "family"), lambda v: str(v) if isinstance(v, int) else v),
    **dict.fromkeys(("pictures", "tools", "interrupts"), _listed),
    "verifier": as_verifier,
    "history": lambda v: as_history(_listed(v)),
    "user": lambda v: SimulatedUser(v) if isinstance(v, str) else v,
    "followups": lambda v: _listed(v, Turn),
    "subtasks": lambda v: _listed(v, Subtask),
}
# What each field must be, so that a mistake shows when the task is made and not after paid calls.
_FIELDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys(("id", "family", "setup", "unrunnable"), ("text", _is_text)),
    "verifier": ("a function or a verifier such as Number()", lambda v: callable(v) and type(v) is not type),
    "subtasks": ("texts or Subtask objects, none empty", _all_prompts(Subtask)),
    "followups": ("texts or Turn objects, none empty", _all_prompts(Turn)),
    "files": ("a mapping from paths, as text, to text or bytes", _are_files),
    "tools": (
        "names of sandbox tools (others come from `environment`)",
        lambda v: all(map(_is_text, v or ())),
    ),
    "image": ("an image's name", lambda v: v is None or _is_text(v)),
    "pictures": ("URLs such as data:image/png;base64,...", lambda v: all(map(_is_text, v))),
    "environment": ("a function that opens an environment", _opens_environment),
    "max_turns": ("a whole number above 0", lambda v: isinstance(v, Integral) and int(v) > 0),
    "timeout": ("seconds above 0", lambda v: v is None or (isinstance(v, Real) and float(v) > 0)),
    "user": ("a goal as text, or a SimulatedUser", lambda v: isinstance(v, SimulatedUser)),
    "metadata": ("a mapping", lambda v: isinstance(v, Mapping)),
}
