"""Calls to one model, with its concurrency limit, timeout and back-off."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from langchain_core.exceptions import ModelConnectionError
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import ValidationError

from openclaw_skill.errors import FatalError, ModelError
from openclaw_skill.models.failures import Patience, permanent_failure, retry_after, status_of
from openclaw_skill.models.misshapen import recover_reply
from openclaw_skill.models.spec import (
    ModelLike,
    is_embedded,
    model_identity,
    model_name,
    resolve_model,
    server_url,
)
from openclaw_skill.redaction import describe

ToolSchema = dict[str, Any]
_CHECK_SECONDS = 20
_BROKEN_OFF = ("abort", "error")  # how vLLM and some gateways report a failure under status 200


class Endpoint:
    def __init__(self, model: ModelLike, concurrency: int, patience: Patience) -> None:
        self.chat = resolve_model(model)
        self.name = model_name(model)
        self.identity = model_identity(self.chat)
        self.embedded = is_embedded(self.chat)
        self.speaks_openai = hasattr(self.chat, "root_async_client")
        # Servers such as vLLM can hold a small model to a schema. This turns off if one refuses.
        self.enforces_schemas = self.speaks_openai and server_url(self.chat) is not None
        self._from_spec = isinstance(model, str)
        self._patience = patience
        self._slots = asyncio.Semaphore(concurrency)
        self._paused_until = 0.0

    async def call(
        self, messages: Sequence[BaseMessage], tools: Sequence[ToolSchema], options: dict[str, Any]
    ) -> AIMessage:
        patience, hangs = self._patience, 0
        for attempt in range(1, patience.attempts + 1):
            try:
                return await self._call_once(messages, tools, options)
            except Exception as error:
                if failure := permanent_failure(error, self.name):
                    raise failure from None
                if hung := isinstance(error, TimeoutError):
                    hangs += 1
                cause = f"no reply in {patience.timeout:g} s" if hung else describe(error)
                if pause := min(retry_after(error), patience.longest_pause):
                    self._paused_until = max(self._paused_until, time.monotonic() + pause)
            if hangs == patience.timeouts or attempt == patience.attempts:
                break
            await asyncio.sleep(patience.delay(attempt - 1))
        raise ModelError(f"model {self.name} failed {attempt} times: {cause}")

    async def _call_once(
        self, messages: Sequence[BaseMessage], tools: Sequence[ToolSchema], options: dict[str, Any]
    ) -> AIMessage:
        try:
            runnable = self.chat.bind_tools(tools) if tools else self.chat
        except NotImplementedError:
            raise FatalError(f"model {self.name} cannot call tools, and these tasks need them") from None
        async with self._slots:
            while (pause := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            started = time.monotonic()
            # The embedded model cannot hang, and a long queue is no fault.
            async with asyncio.timeout(None if self.embedded else self._patience.timeout):
                try:
                    reply = await runnable.ainvoke(list(messages), **options)
                except ValidationError as error:
                    reply = recover_reply(error)
        if (reason := reply.response_metadata.get("finish_reason")) in _BROKEN_OFF:
            raise ConnectionAbortedError(f"the server broke off its reply (finish_reason: {reason})")
        # What a task's timeout is charged. The embedded model's time depends on who else is in its queue.
        reply.response_metadata["seconds"] = 0 if self.embedded else round(time.monotonic() - started, 3)
        return reply

    async def check(self) -> None:
        """Fail now, with the cause, if this model cannot be used at all."""
        if self.embedded:
            await asyncio.to_thread(self.chat.load)  # type: ignore[attr-defined]
        elif await self._is_in_doubt():
            try:
                await asyncio.wait_for(self.chat.ainvoke([HumanMessage("Say OK.")]), _CHECK_SECONDS)
            except Exception as error:
                if isinstance(error, ModelConnectionError):
                    raise self._unreachable(error) from None
                if isinstance(failure := permanent_failure(error, self.name), FatalError):
                    raise failure from None

    async def _is_in_doubt(self) -> bool:
        """Whether only a real call can tell. Listing a server's models is free, so try that first."""
        if not self.speaks_openai:
            return self._from_spec
        from openai import APIConnectionError

        chat: Any = self.chat
        client = chat.root_async_client.with_options(timeout=_CHECK_SECONDS, max_retries=2)
        try:
            return chat.model_name not in [model.id for model in (await client.models.list()).data]
        except APIConnectionError as error:
            raise self._unreachable(error) from None
        except Exception as error:  # many servers have no list
            return status_of(error) in (401, 403)

    def _unreachable(self, error: Exception) -> FatalError:
        return FatalError(f"cannot reach the server of model {self.name}: {describe(error)}")
