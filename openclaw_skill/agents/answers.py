"""How to read what a user's graph or function returns."""

import json
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage, convert_to_messages
from pydantic import BaseModel

from openclaw_skill.errors import InputError

_ANSWER_KEYS = ("structured_response", "answer", "output", "response", "result", "reply", "generation")


def new_messages(output: Any, given: Sequence[BaseMessage], request_key: str) -> list[BaseMessage]:
    """What the agent added to the conversation. The last reply is its answer."""
    if isinstance(output, BaseModel) and hasattr(output, "messages"):
        output = dict(output)
    if isinstance(output, Iterator | AsyncIterator):
        raise InputError("the agent returned a stream: pass a function that returns its whole answer")
    if _is_message(output):
        output = [output]
    if isinstance(output, list) and output and _is_message(output[-1]):
        output = {"messages": output}
    if not isinstance(output, Mapping):
        return [] if output is None else [_reply(output)]
    returned, known = output.get("messages") or [], {message.id for message in given}
    messages = convert_to_messages(returned if isinstance(returned, list) else [returned])
    # A thread keeps earlier replies too, which need not have ids.
    start = next((at for at, message in enumerate(messages) if message.id == given[-1].id), 0)
    new = [m for m in messages[start:] if m.id not in known and not isinstance(m, SystemMessage)]
    answer = next((output[key] for key in _ANSWER_KEYS if output.get(key) is not None), None)
    replied = any(isinstance(message, AIMessage) for message in new)
    if replied and output.get("structured_response") is None:
        return new
    if answer is None and "messages" not in output:
        rest = {
            key: value
            for key, value in output.items()
            if key not in (request_key, "skills", "skill_versions")
        }
        answer = next(iter(rest.values())) if len(rest) == 1 else rest or None
    return new if answer is None else [*new, _reply(answer)]


def is_paused(output: object) -> bool:
    return isinstance(output, Mapping) and bool(output.get("__interrupt__"))


def with_ending_of(reply: AIMessage, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """An answer that the agent rebuilt as text still tells why the model's last `reply` ended."""
    if not messages or not isinstance(last := messages[-1], AIMessage) or last.response_metadata:
        return list(messages)
    refusal = {key: value for key, value in reply.additional_kwargs.items() if key == "refusal"}
    ending = {
        "response_metadata": dict(reply.response_metadata),
        "additional_kwargs": last.additional_kwargs | refusal,
    }
    return [*messages[:-1], last.model_copy(update=ending)]


def with_steps(messages: Sequence[BaseMessage], steps: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The transcript of an agent that raised, with the replies and results that it had not returned yet."""
    known = set(map(_step_id, messages))
    return [*messages, *(step for step in steps if _step_id(step) not in known)]


def _step_id(message: BaseMessage) -> str | None:
    return message.tool_call_id if isinstance(message, ToolMessage) else message.id


def _is_message(value: object) -> bool:
    """LangChain's, or a reply in OpenAI's form."""
    if isinstance(value, Mapping):
        return value.get("role") == "assistant" and "content" in value
    return isinstance(value, BaseMessage)


def _reply(answer: object) -> AIMessage:
    if isinstance(answer, BaseMessage):
        return AIMessage(answer.content)
    if isinstance(answer, BaseModel):
        return AIMessage(answer.model_dump_json())
    return AIMessage(
        json.dumps(answer, default=str, ensure_ascii=False)
        if isinstance(answer, dict | list)
        else str(answer)
    )
