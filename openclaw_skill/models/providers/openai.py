"""OpenAI, Azure, and all that speak Chat Completions: DeepSeek, vLLM, llama.cpp and gateways."""

import functools
import logging
import re
from typing import TYPE_CHECKING, Any

from langchain_core.outputs import ChatGenerationChunk, ChatResult

from openclaw_skill.models.providers import marks
from openclaw_skill.models.providers.base import Outgoing, Provider

if TYPE_CHECKING:
    from langchain_openai.chat_models.base import BaseChatOpenAI
else:
    BaseChatOpenAI = object

logger = logging.getLogger(__name__)

_REASONING = "reasoning_content"
_SINCE_GPT_5_6 = re.compile(r"gpt-(5\.([6-9]|\d\d)|[6-9])")


class OpenAI(Provider):
    labels = ("openai", "deepseek")

    def __init__(self, model: str, url: str) -> None:
        super().__init__(model, url)
        self._is_recent_gpt = bool(_SINCE_GPT_5_6.match(self.model))
        self._wants_reasoning = self.model.startswith("deepseek-") or "deepseek" in url
        self._refuses_tools = self._lacks_responses = False
        self.takes_marks = self.is_claude or self._is_recent_gpt

    def route(self, call: Outgoing) -> str:
        if self._moves_to_responses(call.chat):
            call.is_moved = True
            call.configure(use_responses_api=True)
            if call.chat.store is None:  # Chat Completions would have stored nothing either
                call.configure(
                    store=False, include=[*(call.chat.include or ()), "reasoning.encrypted_content"]
                )
        elif self._refuses_tools and call.tools and not call.chat.use_responses_api:
            _warn_of_no_reasoning(self.model)
            call.configure(reasoning_effort="none")
        return "responses" if call.chat.use_responses_api else ""

    def _moves_to_responses(self, chat: Any) -> bool:
        """Recent GPT models call tools on Chat Completions only if they may not reason."""
        if chat.use_responses_api or self._lacks_responses or chat.reasoning_effort == "none":
            return False
        return self._refuses_tools or (self._is_recent_gpt and chat.use_responses_api is None)

    def prepare(self, call: Outgoing) -> None:
        if self._wants_reasoning and call.tools:  # of every reply, so another model's gets an empty one
            call.messages = [
                message.model_copy(
                    update={"additional_kwargs": {_REASONING: "", **message.additional_kwargs}}
                )
                if message.type == "ai"
                else message
                for message in call.messages
            ]

    def mark(self, call: Outgoing) -> None:
        marker = marks.cache_control if self.is_claude else _breakpoint
        marks.mark_system(call, marker)
        marks.mark_shared_start(call, marker)
        if self.is_claude and marks.goes_on(call):  # OpenAI marks the last message by itself
            marks.mark_history(call, marker)
            body = call.options.get("extra_body") or call.chat.extra_body or {}
            call.options["extra_body"] = {**body, "cache_control": marks.EPHEMERAL}

    def learn(self, refusal: str, call: Outgoing) -> bool:
        """A gateway or an Azure deployment may give a model any name."""
        chat = call.chat
        if "use /v1/responses" in refusal and not chat.use_responses_api and chat.reasoning_effort != "none":
            self._refuses_tools = True
            return True
        if refusal.startswith("404") and call.is_moved:
            self._lacks_responses = True
            return True
        replies = (message for message in call.messages if message.type == "ai")
        if (
            _REASONING in refusal
            and call.tools
            and any(_REASONING not in m.additional_kwargs for m in replies)
        ):
            self._wants_reasoning = True
            return True
        return False

    def probe(self, chat: Any) -> None:
        chat.root_client.models.list()

    def takes_schemas(self, chat: Any) -> bool:
        is_hosted = self._wants_reasoning or self._is_recent_gpt or self._refuses_tools
        return bool(self.url) and not is_hosted and not chat.use_responses_api


@functools.cache
def _warn_of_no_reasoning(model: str) -> None:
    logger.warning("The server of %s has no Responses API, so it calls tools without reasoning.", model)


def _breakpoint(block: marks.Block) -> list[marks.Block]:
    return [{**block, "prompt_cache_breakpoint": {"mode": "explicit"}}]


class KeepsReasoning(BaseChatOpenAI):
    """Gives a server back the `reasoning_content` that it sent, which no LangChain package does.

    These are the three methods by which langchain-deepseek itself extends `BaseChatOpenAI`.
    """

    def _get_request_payload(self, input_: Any, **options: Any) -> dict[str, Any]:
        payload = super()._get_request_payload(input_, **options)
        if payload.get("tools"):
            for sent, message in zip(payload.get("messages", ()), input_, strict=False):
                if _REASONING in message.additional_kwargs:
                    sent[_REASONING] = message.additional_kwargs[_REASONING] or ""
        return payload

    def _create_chat_result(self, response: Any, generation_info: Any = None) -> ChatResult:
        result = super()._create_chat_result(response, generation_info)
        for generation, choice in zip(result.generations, dict(response)["choices"], strict=False):
            if (reasoning := dict(dict(choice)["message"]).get(_REASONING)) is not None:
                generation.message.additional_kwargs[_REASONING] = reasoning
        return result

    def _convert_chunk_to_generation_chunk(self, chunk: Any, *arguments: Any) -> ChatGenerationChunk | None:
        generation = super()._convert_chunk_to_generation_chunk(chunk, *arguments)
        for choice in chunk.get("choices") or ():
            if generation and (reasoning := (choice.get("delta") or {}).get(_REASONING)) is not None:
                generation.message.additional_kwargs[_REASONING] = reasoning
        return generation
