"""What the loaders share: one-line errors, and the forms in which LangSmith holds messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
from langchain_core.messages import BaseMessage, convert_to_messages
from langsmith import Client, LangsmithError
from langsmith.utils import LangSmithError, LangSmithNotFoundError

from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.redaction import describe


@contextmanager
def reading(what: str, client: Client | None) -> Iterator[Client]:
    try:
        yield client or Client(auto_batch_tracing=False)
    except LangSmithNotFoundError:
        raise InputError(f"LangSmith has no {what}") from None
    except (LangSmithError, LangsmithError, requests.RequestException) as error:
        raise FatalError(f"cannot read {what} from LangSmith: {describe(error)}") from None


def as_messages(value: Any) -> list[BaseMessage]:
    """From LangChain's, OpenAI's or Anthropic's form of one message or several; else none."""
    items = value if isinstance(value, list) else [value]
    try:
        return convert_to_messages([_fields(item) for item in items if not isinstance(item, str)])
    except (ValueError, NotImplementedError, KeyError, TypeError):
        return []


def _fields(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    fields = item.get("kwargs") or item.get("data") or item
    if not isinstance(fields, dict) or not {"content", "tool_calls"} & fields.keys():
        raise ValueError("not a message, though it shares a key with one")
    kind = fields.get("role") or fields.get("type") or item.get("type")
    kept = {name: fields[name] for name in ("tool_calls", "tool_call_id", "name") if fields.get(name)}
    return {
        "role": "ai" if kind == "AIMessageChunk" else kind,
        "content": fields.get("content") or "",
        **kept,
    }
