"""llguidance grammars for structured replies and tool calls."""

import json
from importlib.metadata import version
from typing import Any

from llguidance import LLMatcher

from openclaw_skill.errors import InputError

# JSON on one line, spaced as `json.dumps` does it. Free whitespace lets a small model pad forever.
JSON_STYLE = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,
}
if not version("llguidance").startswith(("1.7.", "1.8.")):  # vLLM holds it at 1.7, which lacks this
    JSON_STYLE["json_allow_general_unicode_escapes"] = True  # Granite's \u003e would be led to \u007f

# Any text that does not open like a call. Told only in words to stop calling, a small model calls again.
NO_CALL = LLMatcher.grammar_from_lark(r"""
start: TEXT
TEXT: /(?s:.*)/ & ~/\s*(``|<tool_call)(?s:.*)/
""")


def reply_grammar(response_format: dict[str, Any] | None, regex: str | None) -> str | None:
    """The grammar of a whole reply, if it has one."""
    match response_format, regex:
        case None | {"type": "text"}, _:
            return None if regex is None else LLMatcher.grammar_from_regex(regex)
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}, None:
            return LLMatcher.grammar_from_lark(f"start: {_json(schema)}")
        case {"type": "json_object"}, None:
            return LLMatcher.grammar_from_lark(f"start: {_json({'type': 'object'})}")
    raise InputError('give either a regex or a response_format of type "json_schema" or "json_object"')


def call_grammar(functions: list[dict[str, Any]], head: str, start: str) -> str:
    """The rule `start`, in which a `call` is the `head` of one of these and arguments that fit it."""
    calls = [
        json.dumps(head.replace("NAME", function["name"])) + f" arguments_{i}"
        for i, function in enumerate(functions)
    ]
    rules = [
        f"arguments_{i}: {_json(function.get('parameters') or {'type': 'object', 'properties': {}})}"
        for i, function in enumerate(functions)
    ]
    return LLMatcher.grammar_from_lark("\n".join([f"start: {start}", f"call: {' | '.join(calls)}", *rules]))


def _json(schema: dict[str, Any]) -> str:
    return "%json " + json.dumps({**_closed(schema), "x-guidance": JSON_STYLE})


def _closed(schema: Any) -> Any:
    """Forbid keys that an object's schema does not list, or a small model keeps inventing them."""
    if isinstance(schema, list):
        return [_closed(item) for item in schema]
    if not isinstance(schema, dict) or "allOf" in schema:
        return schema
    closed = {key: value if key in ("const", "enum") else _closed(value) for key, value in schema.items()}
    if schema.get("type") == "object" and "properties" in schema:
        closed.setdefault("additionalProperties", False)
    return closed
