"""The chat template that a model is served with, and so must be trained with."""

import json
import re
from contextlib import suppress
from datetime import date
from importlib.resources import files
from os.path import commonprefix
from typing import Any

from openclaw_skill.errors import InputError
from openclaw_skill.models.local.families import FAMILIES, Declared
from openclaw_skill.models.local.syntax import ChatSyntax

FALLBACK = files(__package__).joinpath("tool_template.jinja").read_text(encoding="utf-8")
FALLBACK_MARK = "openclaw-skill tool template"
PLACEHOLDER = "\ufdd2"
FIXED_DAY = date(2025, 7, 1)

_QUESTION = {"role": "user", "content": "Hello"}
_ANSWER = {"role": "assistant", "content": PLACEHOLDER}
_CALL = {"id": "000000000", "type": "function", "function": {"name": "probe", "arguments": {"x": "y"}}}
_NO_ARGUMENTS = {"type": "object", "properties": {}}
_TOOL = {"type": "function", "function": {"name": "probe", "description": "", "parameters": _NO_ARGUMENTS}}


def tool_template(tokenizer: Any) -> str:
    """The tokenizer's chat template, extended with tool calls unless it has a syntax of its own that we read.

    The extension writes `exec(command)` as a bash fence and other calls as JSON, and puts
    `{% generation %}` markers round the assistant's tokens. Applying it twice changes nothing.
    """
    if not tokenizer.chat_template:
        raise InputError(f"{tokenizer.name_or_path} has no chat template: use an instruct or chat model")
    own: str = tokenizer.get_chat_template()
    if FALLBACK_MARK in own or syntax_of(tokenizer).native:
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


def undated(template: str) -> str:
    """With one fixed day for today, so that a prompt is the same whenever it is sent."""
    today = r"""strftime_now\(\s*(['"])(.*?)\1\s*\)"""
    return re.sub(today, lambda call: json.dumps(FIXED_DAY.strftime(call[2])), template)


def syntax_of(tokenizer: Any) -> ChatSyntax:
    """Told by what the template writes for a call, so that a fine-tune has its family's whatever its name."""
    if FALLBACK_MARK in tokenizer.get_chat_template():
        return ChatSyntax(tokenizer)
    text = _probe(tokenizer, [_QUESTION, {**_ANSWER, "tool_calls": [_CALL]}], tools=[_TOOL])
    for family in FAMILIES:
        if re.search(family.sign, text):
            return family(tokenizer)
    declared = getattr(tokenizer, "response_template", None) or {}
    if "tool_calls" not in declared.get("fields", ()) or text.count("probe") < 2:
        return ChatSyntax(tokenizer)
    syntax = Declared(tokenizer)
    unthinking = {"tools": [_TOOL], "enable_thinking": False}
    prompt = _probe(tokenizer, [_QUESTION], add_generation_prompt=True, **unthinking)
    call = _probe(tokenizer, [_QUESTION, {**_ANSWER, "content": "", "tool_calls": [_CALL]}], **unthinking)
    shared = commonprefix([prompt, call])  # noqa: RUF071
    syntax.opening, syntax.head = call[len(shared) : call.rindex("probe")], "NAME"
    return syntax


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
