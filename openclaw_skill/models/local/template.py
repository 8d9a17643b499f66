"""The chat template that a model is served with, and so must be trained with."""

import json
import re
from contextlib import suppress
from importlib.resources import files
from typing import Any

from openclaw_skill.errors import InputError

FALLBACK = files(__package__).joinpath("tool_template.jinja").read_text(encoding="utf-8")
FALLBACK_MARK = "openclaw-skill tool template"
PLACEHOLDER = "\ufdd2"

_QUESTION = {"role": "user", "content": "Hello"}
_ANSWER = {"role": "assistant", "content": PLACEHOLDER}
_CALL = {"type": "function", "function": {"name": "probe", "arguments": {"x": "y"}}}
_TOOL = {"type": "function", "function": {"name": "probe", "description": "", "parameters": {}}}


def tool_template(tokenizer: Any) -> str:
    """The tokenizer's chat template, extended with tool calls unless it has them in Qwen's syntax.

    The extension writes `exec(command)` as a bash fence and other calls as JSON, and puts
    `{% generation %}` markers round the assistant's tokens. Applying it twice changes nothing.
    """
    if not tokenizer.chat_template:
        raise InputError(f"{tokenizer.name_or_path} has no chat template: use an instruct or chat model")
    own: str = tokenizer.get_chat_template()
    if FALLBACK_MARK in own or native_call_opening(tokenizer):
        return own
    has_system_role = PLACEHOLDER in _probe(
        tokenizer, [{"role": "system", "content": PLACEHOLDER}, _QUESTION]
    )
    unmarked = re.sub(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})", r"\1with\2", own).removesuffix("\n")
    return (
        f"{{% macro plain(messages, tools) %}}\n{unmarked}{{%+ endmacro %}}\n"
        f"{{% set end_of_turn = {json.dumps(end_of_turn(tokenizer), ensure_ascii=False)} %}}\n"
        f"{{% set has_system_role = {json.dumps(has_system_role)} %}}\n{FALLBACK}"
    )


def native_call_opening(tokenizer: Any) -> str:
    """How the model's own template starts a call, up to the tool's name. Empty if not in a syntax we read."""
    if FALLBACK_MARK in tokenizer.get_chat_template():
        return ""
    text = _probe(tokenizer, [_QUESTION, {**_ANSWER, "tool_calls": [_CALL]}], tools=[_TOOL])
    match = re.search(r'(<tool_call>\n(?:\{"name": "|<function=))probe', text)
    return match[1] if match else ""


def end_of_turn(tokenizer: Any) -> str:
    """The text that closes an assistant's turn, up to the end of its first control token."""
    after = _probe(tokenizer, [_QUESTION, _ANSWER]).partition(PLACEHOLDER)[2]
    ends = [
        after.index(token) + len(token)
        for token in tokenizer.get_added_vocab()
        if token.strip() and token in after
    ]
    return after[: min(ends, default=0)]


def _probe(tokenizer: Any, messages: list[dict[str, Any]], **options: Any) -> str:
    with suppress(Exception):  # a template is a program, and refuses what it does not support in any way
        return str(tokenizer.apply_chat_template(messages, tokenize=False, **options))
    return ""
