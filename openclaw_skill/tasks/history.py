"""What was said before a task's prompt. It opens the transcript, marked as none of the agent's work."""

from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages

from openclaw_skill.errors import InputError

_MARK = "history"


def as_history(items: Iterable[Any]) -> tuple[BaseMessage, ...]:
    """From LangChain's messages, OpenAI's, or pairs of a role and a text."""
    try:
        messages = convert_to_messages(items)
    except (ValueError, TypeError, KeyError, NotImplementedError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"a task's history must be a list of messages: {cause:.200}") from None
    calls = sorted(str(call["id"]) for message in messages for call in getattr(message, "tool_calls", ()))
    if calls != sorted(message.tool_call_id for message in messages if isinstance(message, ToolMessage)):
        raise InputError("in a task's history, each tool call needs one result with its id")
    bare = {"id": None, "response_metadata": {_MARK: True}}
    return tuple(message.model_copy(update=bare) for message in messages)


def is_history(message: BaseMessage) -> bool:
    return bool(message.response_metadata.get(_MARK))


def without_history(messages: Iterable[BaseMessage]) -> list[BaseMessage]:
    return [message for message in messages if not is_history(message)]


def earlier_requests(history: Sequence[BaseMessage]) -> list[str]:
    """The latest first. A prompt such as "yes, go on" gets their skills, as it does when deployed."""
    return [message.text for message in reversed(history) if message.type == "human"]
