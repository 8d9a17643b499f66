"""LangChain messages to prompt tokens."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError
from langchain_core.messages import AIMessage, BaseMessage

from openclaw_skill.errors import InputError
from openclaw_skill.models.local.template import PLACEHOLDER, native_call_opening, tool_template
from openclaw_skill.models.local.vocabulary import Vocabulary

ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
MEDIA = {"image", "image_url", "audio", "input_audio", "video", "file"}


class ChatFormat:
    """How one model's conversations are written."""

    def __init__(self, tokenizer: Any, vocabulary: Vocabulary) -> None:
        self.tokenizer, self.vocabulary = tokenizer, vocabulary
        self.template = tool_template(tokenizer)
        self.native_opening = native_call_opening(tokenizer)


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
        text = self._render(self.turns)
        self.opens_thought = text.rstrip().endswith("<think>")
        self.tokens = self._continued(messages) or form.vocabulary.encode(text)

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
                after = self.form.vocabulary.encode(self._render(turns).rpartition(PLACEHOLDER)[2])
                ended = sampled["token_ids"][-1:] == after[:1] and after[0] in self.form.vocabulary.end_tokens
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
            # Qwen3 drops an empty thought from a past turn, and the prompt would then not extend the last.
            unthought = "\n" if self.form.native_opening and not self.thinking else ""
            turn["reasoning_content"] = message.additional_kwargs.get("reasoning_content") or unthought
            turn["tool_calls"] = [
                {"type": "function", "function": {"name": call["name"], "arguments": call["args"]}}
                for call in message.tool_calls
            ]
        return dict(self.form.vocabulary.escape(turn))

    def _render(self, turns: list[dict[str, Any]]) -> str:
        try:
            text = self.form.tokenizer.apply_chat_template(
                turns,
                tools=self.tools or None,
                chat_template=self.form.template,
                add_generation_prompt=True,
                enable_thinking=self.thinking,
                tokenize=False,
            )
        except TemplateError as error:
            raise InputError(f"the model's chat template refuses these messages: {error}") from error
        return str(text)
