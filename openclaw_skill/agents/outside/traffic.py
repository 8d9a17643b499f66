"""A program's tool calls and their results, read from its traffic with the model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from openclaw_skill.models.structured import visible_text

_NO_RESULT = "The agent was stopped before this call returned."


@dataclass(frozen=True)
class _Made:
    reply: AIMessage
    id: str  # the model's own
    name: str | None


@dataclass
class Traffic:
    """The program gets call ids of ours, since models repeat theirs and programs rewrite odd ones."""

    _replies: list[tuple[AIMessage, list[str]]] = field(default_factory=list)
    _calls: dict[str, _Made] = field(default_factory=dict)
    _results: dict[str, ToolMessage] = field(default_factory=dict)

    def for_model(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        """Notes the results, and gives the model back its own replies, with any reasoning that they held."""
        return [self._restored(message) for message in messages]

    def _restored(self, message: BaseMessage) -> BaseMessage:
        if isinstance(message, ToolMessage) and (call := self._calls.get(message.tool_call_id)):
            result = message.model_copy(update={"tool_call_id": call.id, "name": call.name})
            self._results.setdefault(message.tool_call_id, result)  # the first: programs prune old results
            return result
        if isinstance(message, AIMessage):
            ids = [made["id"] or "" for made in _calls_in(message)]
            if ids and (call := self._calls.get(ids[0])) and len(ids) == len(_calls_in(call.reply)):
                return call.reply
        return message

    def for_program(self, reply: AIMessage) -> AIMessage:
        """Notes a reply, and returns it as the program is to see it."""
        original = reply.model_copy(deep=True)
        shown = reply.model_copy(
            deep=True, update={"content": visible_text(reply), "id": f"r{len(self._replies)}"}
        )
        for theirs, ours in zip(_calls_in(original), _calls_in(shown), strict=True):
            ours["id"] = f"call{len(self._calls)}"
            theirs["id"] = theirs["id"] or ours["id"]
            self._calls[ours["id"]] = _Made(original, theirs["id"], theirs["name"])
        self._replies.append((original, [call["id"] for call in _calls_in(shown)]))
        return shown

    @property
    def turns(self) -> int:
        return len(self._replies)

    @property
    def concluded(self) -> bool:
        """Whether the model's last word was an answer, not a call."""
        return bool(self._replies) and not self._replies[-1][1]

    @property
    def messages(self) -> list[BaseMessage]:
        """Each reply followed by its results. A sub-agent's steps come after the call that started it."""
        return [message for reply, ids in self._replies for message in (reply, *map(self._result, ids))]

    def _result(self, call_id: str) -> ToolMessage:
        call = self._calls[call_id]
        missing = ToolMessage(_NO_RESULT, tool_call_id=call.id, name=call.name, status="error")
        return self._results.get(call_id, missing)


def _calls_in(reply: AIMessage) -> list[Any]:
    return [*reply.tool_calls, *reply.invalid_tool_calls]
