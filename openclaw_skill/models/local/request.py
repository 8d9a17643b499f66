"""One call to the embedded model, from its arguments to its AIMessage."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from openclaw_skill.errors import ContextOverflow, InputError
from openclaw_skill.models.local.generation import Decoding, Generation
from openclaw_skill.models.local.grammars import NO_CALL, call_grammar, reply_grammar
from openclaw_skill.models.local.loading import LoadedModel
from openclaw_skill.models.local.options import Options
from openclaw_skill.models.local.prompts import RenderedChat
from openclaw_skill.models.local.replies import CLOSED_FENCE, is_shell
from openclaw_skill.models.local.syntax import ReplyContext


class LocalRequest:
    def __init__(
        self, model: LoadedModel, name: str, messages: Sequence[BaseMessage], options: Options
    ) -> None:
        self.model, self.name, self.options = model, name, options
        tools = [convert_to_openai_tool(tool) for tool in options.tools or ()]
        self.functions, must_call = _allowed_calls([tool["function"] for tool in tools], options.tool_choice)
        self.syntax = syntax = model.form.syntax
        self.fenced = not syntax.native and any(map(is_shell, self.functions))
        grammar = reply_grammar(options.response_format, options.regex)
        if grammar and self.functions:
            raise InputError(
                'a reply cannot both fit a schema or regex and call tools: set tool_choice="none"'
            )
        free = not grammar and not must_call
        thinking = options.thinking and free
        self.prompt = RenderedChat(model.form, messages, tools, thinking)
        self.opens_thought = self.prompt.opens_thought and free
        self.rules = Decoding(
            max_tokens=self._room(),
            temperature=options.temperature,
            seed=options.seed,
            stop=[stop for stop in options.stop or () if stop],
            until=CLOSED_FENCE if self.fenced else None,
            logprobs=options.return_token_ids,
        )
        if must_call:
            self.rules.opening = "```bash\n" if self.fenced else syntax.call_opening(self.functions)
        elif not self.functions and not thinking:
            self.rules.opening = self.rules.trigger = syntax.answer_opening
        # A thought may spell the trigger without making a call.
        if (guide := syntax.guide) and not (thinking and syntax.native):
            if len(self.functions) > (1 if self.fenced else 0):
                grammar = call_grammar(self.functions, syntax.head, guide.lark)
                self.rules.trigger = guide.trigger
            elif tools and not self.functions:
                grammar = grammar or NO_CALL
        self.rules.grammar = model.vocabulary.matcher(grammar) if grammar else None

    def _room(self) -> int:
        window, length = self.model.window, len(self.prompt.tokens)
        if window and length >= window:
            raise ContextOverflow(
                f"the prompt has {length:,} tokens, and {self.name} reads {window:,} at most"
            )
        return min(self.options.max_tokens, window - length) if window else self.options.max_tokens

    def start(self, on_text: Callable[[str], object] | None = None) -> Generation:
        generation = Generation(
            self.prompt.tokens, self.rules, self.model.vocabulary, self.model.weights, on_text
        )
        self.model.engine.submit(generation)
        return generation

    def settled(self, text: str) -> str:
        """The part of an unfinished reply that is sure to start its content."""
        if self.functions:
            return ""
        undecided = max(map(len, self.rules.stop), default=1) - 1
        return self.syntax.settled(text[: max(0, len(text) - undecided)], self.opens_thought).rstrip("\ufffd")

    def message(self, generation: Generation) -> AIMessage:
        ids = "call_" + hashlib.sha256(repr(generation.tokens).encode()).hexdigest()[:16]
        cut_off = generation.finish_reason == "length"
        context = ReplyContext(
            self.prompt.text, self.opens_thought, self.functions, self.fenced, cut_off, ids
        )
        thought, message = self.syntax.read(generation.text, context)
        if thought:
            message.additional_kwargs["reasoning_content"] = thought
        message.usage_metadata = {
            "input_tokens": generation.prompt_length,
            "output_tokens": len(generation.reply),
            "total_tokens": len(generation.tokens),
            "input_token_details": {"cache_read": generation.cached_tokens},
        }
        reason = "tool_calls" if message.tool_calls else generation.finish_reason
        message.response_metadata = {"model_name": self.name, "finish_reason": reason}
        if self.options.return_token_ids:
            message.response_metadata |= {
                "prompt_token_ids": self.prompt.tokens,
                "token_ids": generation.reply,
                "token_logprobs": generation.logprobs,
                "token_digest": self.prompt.digest(message),
            }
        return message


def _allowed_calls(functions: list[dict[str, Any]], choice: Any) -> tuple[list[dict[str, Any]], bool]:
    """The functions that the reply may call, and whether it must call one."""
    if choice == "none" or not functions:
        return [], False
    if choice in (None, False, "auto"):
        return functions, False
    if choice in (True, "any", "required"):
        return functions, True
    name = choice.get("function", choice).get("name") if isinstance(choice, dict) else choice
    if named := [function for function in functions if function["name"] == name]:
        return named, True
    raise InputError(f"tool_choice names {name!r}, which is not one of the bound tools")
