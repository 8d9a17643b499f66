"""Asking for JSON, and reading it out of a reply."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import BaseModel, ValidationError

Schema = TypeVar("Schema", bound=BaseModel)

_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_CUT_OFF = ("length", "max_tokens", "max_output_tokens")
_QUOTED_CHARACTERS = 2000


@functools.lru_cache(maxsize=256)
def response_format(schema: type[BaseModel]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema.model_json_schema()}}


def with_schema(messages: list[BaseMessage], schema: type[BaseModel]) -> list[BaseMessage]:
    shape = json.dumps(response_format(schema)["json_schema"]["schema"], separators=(",", ":"))
    request = f"\n\nReply with one JSON object that matches this schema:\n{shape}"
    *earlier, last = messages
    content = last.content + request if isinstance(last.content, str) else [*last.content, request]
    return [*earlier, last.model_copy(update={"content": content})]


def correction(reply: AIMessage, problem: str) -> list[BaseMessage]:
    return [
        AIMessage(reply.text[:_QUOTED_CHARACTERS] or "(nothing)"),
        HumanMessage(
            f"That reply could not be used: {problem}. Send just the JSON object, and keep it brief."
        ),
    ]


def was_cut_off(reply: AIMessage) -> bool:
    metadata = reply.response_metadata
    reason = metadata.get("finish_reason") or metadata.get("stop_reason") or metadata.get("done_reason")
    return str(reason).lower() in _CUT_OFF or metadata.get("status") == "incomplete"


def visible_text(reply: BaseMessage) -> str:
    """A reply without the reasoning that some servers leave in front of it."""
    return _THINKING.sub("", reply.text).strip()


def parse_reply(reply: AIMessage, schema: type[Schema]) -> Schema:
    """The last JSON object in the reply that fits the schema. Raises `ValueError` with the reason."""
    if was_cut_off(reply):
        raise ValueError("it was cut off at the length limit")
    problem = "it holds no complete JSON object"
    for candidate in reversed(list(_json_objects(visible_text(reply)))):
        try:
            return schema.model_validate(candidate)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    raise ValueError(problem)


def _json_objects(text: str) -> Iterator[dict[str, Any]]:
    """Outermost objects only: a piece of a broken object must not pass for a whole reply."""
    decoder, depth, end = json.JSONDecoder(strict=False), 0, 0
    for brace in re.finditer(r"[{}]", text):
        if brace.start() < end:
            continue
        if brace[0] == "{" and depth == 0:
            with contextlib.suppress(ValueError, RecursionError):
                value, end = decoder.raw_decode(text, brace.start())
                yield value
                continue
        depth = max(0, depth + (1 if brace[0] == "{" else -1))
