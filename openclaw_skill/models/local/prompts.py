"""LangChain messages to prompt tokens."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import TemplateError
from langchain_core.messages import AIMessage, BaseMessage

from openclaw_skill.errors import InputError
from openclaw_skill.models.local.syntax import ChatTurn
from openclaw_skill.models.local.template import PLACEHOLDER, syntax_of, tool_template, undated
from openclaw_skill.models.local.vocabulary import Vocabulary

ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
MEDIA = {"image", "image_url", "audio", "input_audio", "video", "file"}


class ChatFormat:
    """How one model's conversations are written."""

    def __init__(self, tokenizer: Any, vocabulary: Vocabulary) -> None:
        self.tokenizer, self.vocabulary = tokenizer, vocabulary
        self.template = undated(tool_template(tokenizer))
        self.syntax = syntax_of(tokenizer)


@dataclass(frozen=True)
class _BoundTemplate:
    form: ChatFormat
    tools: list[dict[str, Any]]
    thinking: bool
    generation_prompt: bool

    def __call__(self, turns: list[ChatTurn]) -> str:
        try:
            text = self.form.tokenizer.apply_chat_template(
                turns,
                tools=self.tools or None,
                chat_template=self.form.template,
                add_generation_prompt=self.generation_prompt,
                tokenize=False,
                **self.form.syntax.variables(self.thinking),
            )
        except TemplateError as error:
            raise InputError(f"the model's chat template refuses these messages: {error}") from error
        return str(text)


class RenderedChat:
    """A conversation as the model reads it."""

    def __init__(
        self, form: ChatFormat, messages: Sequence[BaseMessage], tools: list[dict[str, Any]], thinking: bool
    ) -> None:
        if not messages:
            raise InputError("the embedded model was given no messages")
        self.form, self.thinking = form, thinking
        self.tools = form.vocabulary.escape(tools)
        self.turns = [self._turn(message) for message in messages]
        self.text = self.render(self.turns)
        self.opens_thought = self.text.rstrip().endswith(form.syntax.thought_marks[0])
        continued = self._continued(messages) if form.syntax.extends else []
        self.tokens = continued or form.vocabulary.encode(self.text)

    def digest(self, reply: AIMessage) -> str:
        """Names this conversation and its reply, so that sampled ids are never reused after an edit."""
        return self._digest([*self.turns, self._turn(reply)])

    def _digest(self, turns: list[dict[str, Any]]) -> str:
        identity = [self.form.template, self.form.vocabulary.size, self.thinking, self.tools, turns]
        return hashlib.sha256(json.dumps(identity, sort_keys=True, default=str).encode()).hexdigest()[:16]

    def _continued(self, messages: Sequence[BaseMessage]) -> list[int]:
        """The ids of the last sampled turn and its prompt, then what came after. Empty if there is none."""
        for i in reversed(range(len(messages))):
            sampled = messages[i].response_metadata
            if "token_ids" in sampled and sampled.get("token_digest") == self._digest(self.turns[: i + 1]):
                turns = [*self.turns[:i], {"role": "assistant", "content": PLACEHOLDER}, *self.turns[i + 1 :]]
                after = self.form.vocabulary.encode(self.render(turns).rpartition(PLACEHOLDER)[2])
                ended = (
                    bool(after) and {sampled["token_ids"][-1], after[0]} <= self.form.vocabulary.end_tokens
                )
                return [*sampled["prompt_token_ids"], *sampled["token_ids"], *after[1 if ended else 0 :]]
        return []

    def _turn(self, message: BaseMessage) -> dict[str, Any]:
        for block in message.content if isinstance(message.content, list) else ():
            if isinstance(block, dict) and block.get("type") in MEDIA:
                raise InputError(f"the embedded model reads text only, but was given {block['type']} content")
        kind = message.type.removesuffix("MessageChunk").lower()
        role = getattr(message, "role", None) or ROLES.get(kind, "user")
        turn: dict[str, Any] = {"role": role, "content": str(message.text).replace(PLACEHOLDER, "")}
        if isinstance(message, AIMessage):
            if thought := message.additional_kwargs.get("reasoning_content"):
                turn["reasoning_content"] = thought
            if message.tool_calls:
                turn["tool_calls"] = [
                    {
                        "id": c["id"],
                        "type": "function",
                        "function": {"name": c["name"], "arguments": c["args"]},
                    }
                    for c in message.tool_calls
                ]
        elif role == "tool":
            turn["tool_call_id"] = getattr(message, "tool_call_id", None)
        return dict(self.form.vocabulary.escape(turn))

    def render(self, turns: list[ChatTurn], generation_prompt: bool = True) -> str:
        template = _BoundTemplate(self.form, self.tools, self.thinking, generation_prompt)
        return self.form.syntax.write(turns, template)
