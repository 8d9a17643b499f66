"""Replies that LangChain refuses to build, because a tool call's arguments are JSON but not an object."""

import json
import traceback
from collections.abc import Mapping

from langchain_core.messages import AIMessage
from langchain_core.messages.tool import invalid_tool_call
from pydantic import ValidationError

NOT_AN_OBJECT = "The arguments must be a JSON object, with a key for each parameter."


def recover_reply(error: ValidationError) -> AIMessage:
    """The misshapen reply behind this error. Any other is raised again."""
    if (reply := misshapen_reply(error)) is None:
        raise error
    return reply


def misshapen_reply(error: BaseException) -> AIMessage | None:
    """The reply with those calls marked as invalid, so that the model can be told. None for other errors."""
    if not isinstance(error, ValidationError) or error.title != AIMessage.__name__:
        return None
    if not all(problem["loc"][::2] == ("tool_calls", "args") for problem in error.errors()):
        return None
    # The error holds only the bad values. The rest of the reply is what the constructor was called with.
    *_, (constructor, _) = traceback.walk_tb(error.__traceback__)
    given = (value for value in constructor.f_locals.values() if isinstance(value, dict))
    if not (fields := next((value for value in given if "tool_calls" in value), None)):
        return None
    sound, invalid = [], list(fields.get("invalid_tool_calls", ()))
    for call in fields["tool_calls"]:
        if isinstance(call["args"], Mapping):
            sound.append(call)
        else:
            text = json.dumps(call["args"], ensure_ascii=False)
            invalid.append(
                invalid_tool_call(name=call["name"], args=text, id=call["id"], error=NOT_AN_OBJECT)
            )
    return AIMessage(**{**fields, "tool_calls": sound, "invalid_tool_calls": invalid})
