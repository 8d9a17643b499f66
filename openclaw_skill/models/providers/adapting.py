"""A user's chat model, seen through a subclass that fits each call to its provider.

It is a subclass and no wrapper, so that other middleware still knows the model, and so that it sees each
call in its final form.
"""

import copy
import functools
import re
from typing import TYPE_CHECKING, Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.runnables import RunnableBinding

from openclaw_skill.bridge import in_thread
from openclaw_skill.fingerprint import digest
from openclaw_skill.models.failures import refuse_broken_off, status_of
from openclaw_skill.models.providers import history, marks
from openclaw_skill.models.providers.base import Outgoing, Provider
from openclaw_skill.models.providers.claude import Anthropic, Converse, MessagesApi, OpenRouter
from openclaw_skill.models.providers.gemini import Gemini
from openclaw_skill.models.providers.ollama import Ollama
from openclaw_skill.models.providers.openai import KeepsReasoning, OpenAI
from openclaw_skill.models.spec import model_name, server_url

if TYPE_CHECKING:
    _ChatModel = BaseChatModel
else:
    _ChatModel = object

# By the name of the chat model's class or one of its bases, since their packages may be absent.
_PROVIDERS: dict[str, type[Provider]] = {
    "BaseChatOpenAI": OpenAI,
    "ChatAnthropic": Anthropic,
    "ChatBedrock": MessagesApi,
    "ChatBedrockConverse": Converse,
    "ChatGoogleGenerativeAI": Gemini,
    "ChatOllama": Ollama,
    "ChatOpenRouter": OpenRouter,
}
_BEFORE_BOUND_THINKING = re.compile(r"claude-(3|[a-z]+-4)")
_NO_CACHING = re.compile("|".join([*marks.MARK_NAMES, "prompt caching"]), re.IGNORECASE)


def provider_of(chat: BaseChatModel) -> Provider | None:
    if not (kind := _kind_of(type(chat))):
        return None
    if getattr(chat, "beta_use_converse_api", False):
        kind = "ChatBedrockConverse"
    return _provider(kind, getattr(chat, "base_model_id", None) or model_name(chat), server_url(chat) or "")


@functools.cache
def _kind_of(chat_class: type) -> str | None:
    return next((base.__name__ for base in chat_class.__mro__ if base.__name__ in _PROVIDERS), None)


@functools.lru_cache(maxsize=256)
def _provider(kind: str, model: str, url: str) -> Provider:
    return _PROVIDERS[kind](model, url)


def adapted(chat: BaseChatModel) -> BaseChatModel:
    """A view of the model, with the same settings and clients. Any other provider's is returned as it is."""
    if isinstance(chat, _Adapted) or not _kind_of(type(chat)):
        return chat
    view = copy.copy(chat)
    object.__setattr__(view, "__class__", _adapted_class(type(chat)))
    object.__setattr__(view, "__dict__", vars(chat))  # so a client that is made late is made once
    return view


@functools.cache
def _adapted_class(chat_class: type) -> type:
    extras = [KeepsReasoning] if _kind_of(chat_class) == "BaseChatOpenAI" else []
    return type(chat_class.__name__, (_Adapted, *extras, chat_class), {"__module__": chat_class.__module__})


class _Adapted(_ChatModel):
    def bind_tools(self, *arguments: Any, **options: Any) -> Any:
        binding = super().bind_tools(*arguments, **options)
        if isinstance(binding, RunnableBinding) and isinstance(binding.bound, BaseChatModel):
            binding.bound = adapted(binding.bound)  # `ChatBedrock` may bind them to a model that it makes
        return binding

    def invoke(self, input: Any, config: Any = None, **options: Any) -> AIMessage:
        while True:
            call, signature = _outgoing(self, input, options)
            try:
                reply = super(_Adapted, call.chat).invoke(call.messages, config, **call.options)
                return _signed(reply, signature)
            except Exception as error:
                if not _learns(error, call):
                    raise

    async def ainvoke(self, input: Any, config: Any = None, **options: Any) -> AIMessage:
        while True:
            if _known_provider(self).asks_server:
                call, signature = await in_thread(_outgoing, self, input, options)
            else:
                call, signature = _outgoing(self, input, options)
            try:
                reply = await super(_Adapted, call.chat).ainvoke(call.messages, config, **call.options)
                return _signed(reply, signature)
            except Exception as error:
                if not _learns(error, call):
                    raise


def _known_provider(chat: BaseChatModel) -> Provider:
    provider = provider_of(chat)
    assert provider is not None
    return provider


def _outgoing(chat: BaseChatModel, prompt: Any, options: dict[str, Any]) -> tuple[Outgoing, dict[str, str]]:
    """The call as it is to be sent, and what its reply is to be signed with."""
    provider = _known_provider(chat)
    call = Outgoing(chat, convert_to_messages([prompt] if isinstance(prompt, str) else prompt), dict(options))
    author = digest(repr([type(chat).__name__, provider.model, provider.url, provider.route(call)]))
    signature = {history.AUTHOR: author}
    call.messages = history.handed_over(call.messages, author, provider.labels)
    if provider.is_claude and not _BEFORE_BOUND_THINKING.search(provider.model):
        call.messages, signature[history.PREFIX] = history.without_stale_thoughts(call.messages, call.tools)
    provider.prepare(call)
    if provider.takes_marks and call.messages and not marks.has_marks(call):
        call.is_marked = True
        provider.mark(call)
    return call, signature


def _signed(reply: AIMessage, signature: dict[str, str]) -> AIMessage:
    refuse_broken_off(reply)
    return reply.model_copy(update={"response_metadata": {**reply.response_metadata, **signature}})


def _learns(error: Exception, call: Outgoing) -> bool:
    provider, status = _known_provider(call.chat), status_of(error)
    if status not in (400, 403, 404, 422):
        return False
    if call.is_marked and _NO_CACHING.search(str(error)):
        provider.takes_marks = False
        return True
    return provider.learn(f"{status} {error}", call)
