"""The tool calls that a user's agent makes and does not return: its sub-agents', and its own code's."""

import json
import threading
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolCall, ToolMessage
from langchain_core.messages import message_chunk_to_message as whole
from langchain_core.messages.tool import tool_call
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphInterrupt

from openclaw_skill.redaction import describe


@dataclass
class _InnerStep:
    message: BaseMessage
    results: dict[str | None, ToolMessage] = field(default_factory=dict)

    @property
    def calls(self) -> list[ToolCall]:
        return getattr(self.message, "tool_calls", [])

    @property
    def messages(self) -> list[BaseMessage]:
        """None for a plain reply, such as a router's."""
        if isinstance(self.message, AIMessage) and not self.calls:
            return []
        return [self.message, *self.results.values()]

    def is_in(self, reply: BaseMessage) -> bool:
        returned = getattr(reply, "tool_calls", ())
        has_calls = bool(self.calls) and all(call in returned for call in self.calls)
        return has_calls or (reply.id is not None and reply.id == self.message.id)


class InnerSteps(BaseCallbackHandler):
    """Follows the work on one prompt."""

    run_inline = True

    def __init__(self) -> None:
        self._steps: list[_InnerStep] = []
        self._running: dict[UUID, tuple[_InnerStep, ToolCall]] = {}
        self._lock = threading.Lock()

    def note(self, text: str) -> None:
        self._steps.append(_InnerStep(SystemMessage(text)))

    def woven_into(self, returned: Sequence[BaseMessage]) -> list[BaseMessage]:
        """Each step goes before the first reply that followed it, and always before the answer."""
        with self._lock:
            hidden = dict(enumerate(self._steps))
        replies = [at for at, message in enumerate(returned) if isinstance(message, AIMessage)]
        places = {}
        for at in replies:
            shown = [number for number, step in hidden.items() if step.is_in(returned[at])]
            for number in shown[: max(1, len(getattr(returned[at], "tool_calls", ())))]:
                places[at] = number
                del hidden[number]
        if replies and not getattr(returned[replies[-1]], "tool_calls", ()):
            places[replies[-1]] = len(self._steps)
        woven: list[BaseMessage] = []
        for at, message in enumerate(returned):
            for number in [number for number in hidden if number < places.get(at, 0)]:
                woven += hidden.pop(number).messages
            woven.append(message)
        return [*woven, *(message for step in hidden.values() for message in step.messages)]

    def on_llm_end(self, response: LLMResult, **details: Any) -> None:
        generation = next((item for group in response.generations for item in group), None)
        if isinstance(generation, ChatGeneration):
            self._steps.append(_InnerStep(whole(generation.message)))

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **details: Any
    ) -> None:
        name, call_id = serialized["name"], details.get("tool_call_id")
        with self._lock:
            if not (call_id and (asked := self._asked(call_id, name))):
                args = {"input": input_str} if details.get("inputs") is None else details["inputs"]
                args = json.loads(json.dumps(args, default=str, skipkeys=True))
                call = tool_call(name=name, args=args, id=call_id or str(run_id))
                asked = _InnerStep(AIMessage("", tool_calls=[call])), call
                self._steps.append(asked[0])
            self._running[run_id] = asked

    def on_tool_end(self, output: Any, *, run_id: UUID, **details: Any) -> None:
        step, call = self._running.pop(run_id)
        step.results[call["id"]] = output if isinstance(output, ToolMessage) else _result(call, str(output))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        step, call = self._running.pop(run_id)
        if call["id"] != str(run_id):  # a tool node decides what comes of it
            return
        if isinstance(error, GraphInterrupt):  # the code calls it anew once the interrupt is answered
            with self._lock:
                self._steps.remove(step)
        else:
            step.results[call["id"]] = _result(call, describe(error), "error")

    def on_chain_end(self, outputs: Any, **details: Any) -> None:
        """A sub-agent's state has what middleware added: the skills of a reply, and the refusal of a call."""
        messages = outputs.get("messages") if isinstance(outputs, Mapping) else None
        if not isinstance(messages, list):
            return
        with self._lock:
            by_id, step = {one.message.id: one for one in self._steps if one.message.id}, None
            for message in messages:
                if isinstance(message, AIMessage) and (step := by_id.get(message.id or "")):
                    step.message = message if message.tool_calls == step.calls else step.message
                elif isinstance(message, ToolMessage) and step:
                    step.results[message.tool_call_id] = message

    def _asked(self, call_id: str, name: str) -> tuple[_InnerStep, ToolCall] | None:
        for step in reversed(self._steps):
            for call in step.calls:
                if (call["id"], call["name"]) == (call_id, name) and call_id not in step.results:
                    return step, call
        return None


def _result(call: ToolCall, text: str, status: str = "success") -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"] or "call", name=call["name"], status=status)


current_steps: ContextVar[InnerSteps | None] = ContextVar("current_steps", default=None)
register_configure_hook(current_steps, inheritable=True)
