"""A reply's text to its reasoning, content and tool calls."""

import json
import re
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call

CALL_TAG = "<tool_call>"
# Only the first fence counts, and not one inside a JSON call: the atomic group rules out the others.
_FENCE = r"\A(?>(?P<before>(?:(?!<tool_call>).)*?)(?P<fence>`{3,})(?:bash|sh|shell)[ \t]*\n)(?P<command>.*?)"
CLOSED_FENCE = re.compile(_FENCE + r"\n[ \t]*(?P=fence)", re.DOTALL)
_ANY_FENCE = re.compile(_FENCE + r"(?:\n[ \t]*(?P=fence)|(?P=fence)?\s*\Z)", re.DOTALL)
_TAGGED = re.compile(
    r"<tool_call>\s*(.*?)\s*(?:\n</tool_call>|(?:</tool_call>)?\s*(?=<tool_call>\n|\Z))", re.DOTALL
)
_FUNCTION = re.compile(r"<function=([^>\n]+)>(.*)</function>", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)


def split_thought(text: str, opened: bool, start: str, end: str) -> tuple[str, str]:
    """The reasoning and the rest. `opened` says that the prompt ended inside a thought."""
    if not opened and not text.startswith(start):
        return "", text
    thought, _, rest = text.removeprefix(start).partition(end)
    return thought.strip(), rest.lstrip()


def is_shell(function: dict[str, Any]) -> bool:
    """Whether the tool template offers this tool as a bash fence."""
    return function["name"] == "exec" and "command" in _properties(function)


def read_calls(
    text: str, functions: list[dict[str, Any]], fenced: bool, cut_off: bool, ids: str
) -> AIMessage:
    """A reply that may call tools. A command that was `cut_off` by the token limit is not a call."""
    fence = (CLOSED_FENCE if cut_off else _ANY_FENCE).search(text) if fenced else None
    if fence and fence["command"].strip():
        call = tool_call(name="exec", args={"command": fence["command"]}, id=f"{ids}_0")
        return AIMessage(fence["before"].strip(), tool_calls=[call])
    message = AIMessage(text)
    for i, match in enumerate(_TAGGED.finditer(text)):
        try:
            name, arguments = _read_call(match[1], functions)
            message.tool_calls.append(tool_call(name=name, args=arguments, id=f"{ids}_{i}"))
        except ValueError as error:
            message.invalid_tool_calls.append(
                invalid_tool_call(args=match[1], id=f"{ids}_{i}", error=str(error))
            )
    if message.tool_calls:
        message.content = _TAGGED.sub("", text).strip()
    return message


def read_json_calls(text: str, mark: str, ids: str) -> AIMessage:
    """Each `mark` is followed by a call or a list of calls, or by arguments if it captures a `name`."""
    message, finder, end = AIMessage(text), re.compile(rf"(?:{mark})\s*"), 0
    first = finder.search(text)
    while first and (match := finder.search(text, end)):
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, match.end())
            if match.groupdict():
                value = {"name": match["name"], "arguments": value}
            for name, arguments in list(map(_named, value if isinstance(value, list) else [value])):
                number = len(message.tool_calls)
                message.tool_calls.append(tool_call(name=name, args=arguments, id=f"{ids}_{number}"))
        except ValueError as error:
            broken = invalid_tool_call(args=text[match.end() :], id=f"{ids}_broken", error=str(error))
            message.invalid_tool_calls.append(broken)
            break
    if first and message.tool_calls:
        message.content = text[: first.start()].strip()
    return message


def _read_call(body: str, functions: list[dict[str, Any]]) -> tuple[str, dict[str, Any]]:
    if xml := _FUNCTION.fullmatch(body):
        schemas = next((_properties(function) for function in functions if function["name"] == xml[1]), {})
        return xml[1], {key: _typed(text, schemas.get(key, {})) for key, text in _PARAMETER.findall(xml[2])}
    return _named(json.loads(body, strict=False))


def _named(call: object) -> tuple[str, dict[str, Any]]:
    match call:
        case {"name": str(name), "arguments": dict(arguments)} | {
            "name": str(name),
            "parameters": dict(arguments),
        }:
            return name, arguments
    raise ValueError("a tool call needs a name and an object of arguments")


def _typed(text: str, schema: dict[str, Any]) -> Any:
    """Qwen3.5 writes every argument as bare text, so only the schema tells 7 from "7"."""
    if any("string" in option.get("type", "") for option in schema.get("anyOf", [schema])):
        return text
    with suppress(ValueError):
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    return text


def _properties(function: dict[str, Any]) -> dict[str, Any]:
    return dict((function.get("parameters") or {}).get("properties") or {})
