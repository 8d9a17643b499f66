"""A demonstration as the tokens that the served model would have read and written, turn by turn."""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import convert_to_messages

from openclaw_skill.errors import InputError
from openclaw_skill.models.local.prompts import ChatFormat, RenderedChat
from openclaw_skill.models.local.template import end_of_turn
from openclaw_skill.models.local.vocabulary import Vocabulary
from openclaw_skill.training.rows import TokenRow, join_turns


class Renderer:
    """Needs no `{% generation %}` markers, and is right for templates that rewrite earlier turns."""

    def __init__(self, tokenizer: Any, window: int | None, thinking: bool) -> None:
        self.form = ChatFormat(tokenizer, Vocabulary(tokenizer, len(tokenizer), set()))
        self.ending, self.window, self.thinking = end_of_turn(tokenizer), window, thinking

    def rows(self, example: dict[str, Any], name: str) -> list[TokenRow]:
        try:
            rows = join_turns(self._turns(example))
        except InputError as error:
            raise InputError(f"{name} cannot be trained on: {error}") from None
        longest = max(len(row.tokens) for row in rows)
        if self.window and longest > self.window:
            raise InputError(f"{name} has {longest:,} tokens, and the model reads {self.window:,} at most")
        return rows

    def _turns(self, example: dict[str, Any]) -> Iterator[tuple[list[int], list[int], tuple[()]]]:
        messages = convert_to_messages(example["messages"])
        if not self.thinking:
            for message in messages:
                message.additional_kwargs.pop("reasoning_content", None)
        conversation = RenderedChat(self.form, messages, example["tools"], self.thinking)
        encode, read_text = self.form.vocabulary.encode, ""
        read_tokens: list[int] = []
        for number, turn in enumerate(conversation.turns):
            if turn["role"] != "assistant" or example["messages"][number].get("weight") == 0:
                continue
            before = conversation.render(conversation.turns[:number])
            after = conversation.render(conversation.turns[: number + 1], generation_prompt=False)
            if (thought := turn.get("reasoning_content")) and thought.strip() not in after[len(before) :]:
                after = self._with_thought(conversation, number, thought)
            if not after.startswith(before):
                raise InputError("the chat template does not write a reply after its own generation prompt")
            if not before.startswith(read_text):
                read_text, read_tokens = "", []
            reply = after[len(before) :]
            if self.ending in reply:  # gpt-oss ends a call with another token than an answer
                reply = reply[: reply.rindex(self.ending) + len(self.ending)]
            prompt_tokens, reply_tokens = read_tokens + encode(before[len(read_text) :]), encode(reply)
            yield prompt_tokens, reply_tokens, ()
            read_text, read_tokens = before + reply, prompt_tokens + reply_tokens

    def _with_thought(self, conversation: RenderedChat, number: int, thought: str) -> str:
        """For a template that has no place for reasoning: in the marks that a served reply is read by."""
        opening, closing = self.form.syntax.thought_marks
        turns = conversation.turns[: number + 1]
        written = turns[-1] | {"content": f"{opening}\n{thought}\n{closing}\n{turns[-1]['content']}"}
        return conversation.render([*turns[:-1], written], generation_prompt=False)
