"""The LangChain face of the embedded model."""

import asyncio
import hashlib
import queue
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_json_schema, convert_to_openai_tool
from pydantic import PrivateAttr, TypeAdapter, ValidationError

from openclaw_skill.errors import InputError, UnreadableReply
from openclaw_skill.models.local.options import Options, Settings
from openclaw_skill.models.local.source import Source, locate
from openclaw_skill.models.local.template import FALLBACK

if TYPE_CHECKING:
    from openclaw_skill.models.local.loading import LoadedModel
    from openclaw_skill.models.local.request import LocalRequest


class ChatLocal(BaseChatModel, Settings):
    """A chat model that runs in this process. `model` is a Hugging Face id or a folder.

    Weights are loaded on first use and shared by every `ChatLocal` of that model. Concurrent calls,
    from any thread or event loop, are batched.
    """

    model: str
    # "auto" is vLLM on a GPU, if it is installed. "int8" is the embedded engine in 8 bits, on the CPU.
    engine: Literal["auto", "embedded", "int8", "vllm"] = "auto"
    _live: "LoadedModel | None" = PrivateAttr(default=None)

    @classmethod
    def from_model(cls, model: Any, tokenizer: Any, **settings: Any) -> Self:
        """Serve a transformers or PEFT model that is in memory, and may be trained between calls."""
        from openclaw_skill.models.local.loading import LoadedModel

        name = model.config.name_or_path or type(model).__name__
        return cls.serving(LoadedModel.embedded(model, tokenizer, frozen=False), name, **settings)

    @classmethod
    def serving(cls, loaded: "LoadedModel", name: str, **settings: Any) -> Self:
        chat = cls(model=name, **settings)
        chat._live = loaded
        return chat

    def load(self) -> Self:
        """Load the weights now, rather than on the first call."""
        self._loaded()
        return self

    @property
    def window(self) -> int | None:
        """The most tokens that it reads and writes in one call. Asking loads the weights."""
        return self._loaded().window

    def reset_cache(self) -> None:
        """Forget cached prefixes. Call it after changing a live model."""
        self._loaded().forget()

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(
            tools=[convert_to_openai_tool(tool) for tool in tools], tool_choice=tool_choice, **kwargs
        )

    def with_structured_output(
        self, schema: dict[str, Any] | type, *, include_raw: bool = False, **kwargs: Any
    ) -> Runnable[LanguageModelInput, Any]:
        """Replies that fit `schema`. A grammar enforces it, whichever `method` or `strict` is asked for."""
        reader = TypeAdapter[Any](Any if isinstance(schema, dict) else schema)
        if not isinstance(schema, dict):
            json_schema = reader.json_schema()
        else:
            json_schema = (
                convert_to_json_schema(schema) if {"function", "parameters"} & set(schema) else schema
            )

        def read(reply: AIMessage) -> Any:
            try:
                parsed, error = reader.validate_json(reply.text), None
            except ValidationError as cause:
                cut_off = reply.response_metadata["finish_reason"] == "length"
                reason = "it reached max_tokens" if cut_off else cause.errors()[0]["msg"]
                parsed, error = None, UnreadableReply(f"the reply does not fit its schema: {reason}")
                if not include_raw:
                    raise error from cause
            return {"raw": reply, "parsed": parsed, "parsing_error": error} if include_raw else parsed

        arguments = {name: value for name, value in kwargs.items() if name not in ("method", "strict")}
        response_format = {"type": "json_schema", "json_schema": {"name": "reply", "schema": json_schema}}
        return self.bind(response_format=response_format, **arguments) | read

    @property
    def _llm_type(self) -> str:
        return "local"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        source = Source(self.model, self._live.weights) if self._live else self._source()
        return {
            "model": source.name,
            "revision": source.revision,
            "tool_template": hashlib.sha256(FALLBACK.encode()).hexdigest()[:16],
            **{name: getattr(self, name) for name in Settings.model_fields},
            **({} if self._live or (engine := self._engine()) == "embedded" else {"engine": engine}),
        }

    def _engine(self) -> str:
        if self.engine == "vllm" and not find_spec("vllm"):
            raise InputError("this needs the `vllm` extra: pip install 'openclaw-skill[vllm]'")
        if self.engine != "auto":
            return self.engine
        if not find_spec("vllm") or Path(self.model, "adapter_config.json").expanduser().is_file():
            return "embedded"
        import torch

        return "vllm" if torch.cuda.is_available() else "embedded"

    def _source(self) -> Source:
        if not all(map(find_spec, ("torch", "transformers", "llguidance"))):
            raise InputError("the embedded model needs its extra: pip install 'openclaw-skill[local]'")
        return locate(self.model)

    def _loaded(self) -> "LoadedModel":
        if self._live:
            return self._live
        source = self._source()
        from openclaw_skill.models.local.loading import load

        return load(source, self._engine())

    def _request(self, messages: list[BaseMessage], **arguments: Any) -> "LocalRequest":
        options, model = Options.of(self, arguments), self._loaded()
        from openclaw_skill.models.local.request import LocalRequest

        return LocalRequest(model, self.model, messages, options)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        request = self._request(messages, stop=stop, **kwargs)
        generation = request.start()
        try:
            generation.future.result()
        finally:
            generation.future.cancel()
        return ChatResult(generations=[ChatGeneration(message=request.message(generation))])

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        request = await asyncio.to_thread(self._request, messages, stop=stop, **kwargs)
        generation = request.start()
        await asyncio.wrap_future(generation.future)
        return ChatResult(generations=[ChatGeneration(message=request.message(generation))])

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        request = self._request(messages, stop=stop, **kwargs)
        texts: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        generation = request.start(texts.put)
        generation.future.add_done_callback(lambda _: texts.put(None))
        chunks = _Chunks(request)
        try:
            while (text := texts.get()) is not None:
                yield from chunks.new(text)
            generation.future.result()
        finally:
            generation.future.cancel()
        yield chunks.last(request.message(generation))

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        request = await asyncio.to_thread(self._request, messages, stop=stop, **kwargs)
        texts: asyncio.Queue[str | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def put(text: str | None) -> None:
            with suppress(RuntimeError):  # the reader's loop has closed
                loop.call_soon_threadsafe(texts.put_nowait, text)

        generation = request.start(put)
        generation.future.add_done_callback(lambda _: put(None))
        chunks = _Chunks(request)
        try:
            while (text := await texts.get()) is not None:
                for chunk in chunks.new(text):
                    yield chunk
            generation.future.result()
        finally:
            generation.future.cancel()
        yield chunks.last(request.message(generation))


class _Chunks:
    """Cuts a growing reply into chunks that add up to the message `invoke` returns."""

    def __init__(self, request: "LocalRequest") -> None:
        self.request = request
        self.sent = 0

    def new(self, text: str) -> Iterator[ChatGenerationChunk]:
        if piece := self.request.settled(text)[self.sent :]:
            self.sent += len(piece)
            yield ChatGenerationChunk(message=AIMessageChunk(content=piece))

    def last(self, message: AIMessage) -> ChatGenerationChunk:
        fields = message.model_dump(exclude={"type", "content"})
        chunk = AIMessageChunk(content=message.text[self.sent :], chunk_position="last", **fields)
        return ChatGenerationChunk(message=chunk)
