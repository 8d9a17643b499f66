"""Ollama, whose context is 4k unless a request asks for more, and which cuts a longer prompt in silence."""

import functools
import math
from typing import Any

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages.utils import count_tokens_approximately

from openclaw_skill.models.providers.base import Outgoing, Provider

_LEAST_CONTEXT, _REPLY_TOKENS = 16_384, 4_096
_ASK_SECONDS = 20


class Ollama(Provider):
    labels = ("ollama",)
    asks_server = True

    def __init__(self, model: str, url: str) -> None:
        super().__init__(model, url)
        self._context = _LEAST_CONTEXT  # never shrinks, since each change loads the model again
        self._trained: float | None = None

    def probe(self, chat: Any) -> None:
        self._trained_context(chat)

    def prepare(self, call: Outgoing) -> None:
        count = functools.partial(count_tokens_approximately, call.messages, tools=call.tools)
        limit = min(call.chat.num_ctx or math.inf, self._trained_context(call.chat))
        if (tokens := count()) > limit:
            raise ContextOverflowError(f"about {tokens} tokens do not fit in Ollama's context of {limit}")
        if call.chat.num_ctx is None:
            # Digits and other scripts take far more tokens than English does.
            while self._context < count(chars_per_token=1.5) + _REPLY_TOKENS:
                self._context *= 2
            call.configure(num_ctx=min(self._context, limit))

    def _trained_context(self, chat: Any) -> float:
        from ollama import Client, ResponseError

        if self._trained is None:
            client = Client(chat.base_url, **{"timeout": _ASK_SECONDS, **(chat.client_kwargs or {})})
            try:
                details = client.show(chat.model).modelinfo or {}
            except ResponseError:  # the call itself will tell what is wrong
                return math.inf
            self._trained = details.get(f"{details.get('general.architecture')}.context_length", math.inf)
        return self._trained
