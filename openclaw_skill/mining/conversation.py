"""What people asked of an agent and what it did, in one form for every source."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class LoggedCall:
    """A tool call. A coding agent's own file and shell tools get the names and arguments of ours."""

    name: str
    args: dict[str, Any]
    result: str = ""
    failed: bool = False
    original: str | None = None  # the whole of the file at `args["path"]` before the call, if it was logged

    @property
    def command(self) -> str:
        return str(self.args.get("command", "")) if self.name == "exec" else ""


@dataclass(slots=True)
class Exchange:
    """One message of the user's, and all that the agent did about it."""

    said: str
    time: str = ""  # in ISO form
    folder: str = ""  # where the agent was started
    actions: list[LoggedCall] = field(default_factory=list)
    reply: str = ""  # its last words, unless it was stopped before them
    liked: bool | None = None  # by the user's rating
    unsaid: bool = False  # it comes from a rating, which the agent never saw or answered


@dataclass(frozen=True)
class Conversation:
    source: str
    exchanges: Callable[[], Iterable[Exchange]]  # reads it afresh, so that no log is ever whole in memory
    fixtures: list[dict[str, Any]] | None = None  # of an agent with tools of its own, and no workspace


class Minutes:
    """Gathers a log's records into exchanges."""

    def __init__(self) -> None:
        self.folder = ""
        self._exchanges: list[Exchange] = []
        self._waiting: dict[str, LoggedCall] = {}

    def said(self, text: str, time: object = "") -> None:
        if text := text.strip():
            self._exchanges.append(Exchange(text, str(time or ""), str(self.folder)))
            self._waiting.clear()

    def replied(self, text: str) -> None:
        if self._exchanges and (text := text.strip()):
            self._exchanges[-1].reply = text

    def called(self, call_id: str, name: str, args: dict[str, Any]) -> None:
        if self._exchanges:
            self._waiting[call_id] = LoggedCall(str(name), dict(args), failed=True)  # until it returns
            self._exchanges[-1].actions.append(self._waiting[call_id])
            self._exchanges[-1].reply = ""

    def returned(self, call_id: str, text: str, failed: bool) -> LoggedCall:
        action = self._waiting.pop(call_id, None) or LoggedCall("", {})
        action.result, action.failed = text, failed
        return action

    def finished(self, *, at_end: bool = False) -> Iterator[Exchange]:
        while len(self._exchanges) > (0 if at_end else 1):
            yield self._exchanges.pop(0)


def text_in(content: Any) -> str:
    """The text of a message's content, which is text or a list of blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content or () if "text" in block)
