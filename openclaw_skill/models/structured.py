"""Asking for JSON, and reading it out of a reply."""

import functools
import json
import re
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import BaseModel, ValidationError, create_model, model_validator

from openclaw_skill.models.json_objects import json_objects
from openclaw_skill.models.thoughts import without_thoughts

Schema = TypeVar("Schema", bound=BaseModel)

_OPENS_WITH_JSON = re.compile(r"\s*(?:```\w*\s*)?\{\s*[\"']")
_QUOTING = re.compile(r"\\[nrt]|[\s\\\"']|\.0+\b")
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
    """A reply without its reasoning, whether that is in content blocks or was left in the text."""
    if isinstance(reply.content, list):
        said = [block for block in reply.content if isinstance(block, str) or not block.get("thought")]
        reply = reply.model_copy(update={"content": said})
    return without_thoughts(reply.text).strip()


def parse_reply(reply: AIMessage, schema: type[Schema]) -> Schema:
    """The one JSON object in the reply that fits the schema. Raises `ValueError` with the reason."""
    if was_cut_off(reply):
        raise ValueError("it was cut off at the length limit")
    # No thought opens with JSON, so a `</think>` after that is part of something quoted.
    text = reply.text if _OPENS_WITH_JSON.match(reply.text) else visible_text(reply)
    fitting, problems = [], []
    for candidate in json_objects(text):
        if isinstance(candidate, ValueError):
            problems.append(str(candidate))
            continue
        try:
            fitting.append(schema.model_validate(candidate))
        except ValidationError as error:
            first = error.errors()[0]
            problems.append(f"{'.'.join(map(str, first['loc'])) or 'its JSON object'}: {first['msg']}")
    # Any object fits a schema whose fields all have defaults, so one that fills none is the last resort.
    meant = [one for one in fitting if one.model_fields_set] or ([] if problems else fitting)
    if not meant:
        raise ValueError(problems[0] if problems else "it holds no complete JSON object")
    if any(other != meant[0] for other in meant):
        raise ValueError("it holds several JSON objects that disagree")
    return meant[0]


def never_quoted(schema: type[Schema], evidence: str) -> type[Schema]:
    """The schema, refusing any object that occurs in `evidence`: the agent wrote that, and not its judge."""
    shown = _QUOTING.sub("", evidence)

    def refuse_quotes(reply: object) -> object:
        if _QUOTING.sub("", json.dumps(reply, ensure_ascii=False)) in shown:
            raise ValueError("it is copied from the agent's work, and is not your own verdict")
        return reply

    check: Any = model_validator(mode="before")(refuse_quotes)
    return create_model(schema.__name__, __base__=schema, __validators__={"refuse_quotes": check})
