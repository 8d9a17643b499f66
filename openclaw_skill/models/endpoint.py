"""Calls to one model, with its concurrency limit, timeout and back-off."""

import asyncio
import time
from collections.abc import Awaitable, Sequence
from contextlib import nullcontext
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import ValidationError

from openclaw_skill.bridge import in_thread
from openclaw_skill.errors import FatalError, ModelError
from openclaw_skill.models.failures import (
    Patience,
    is_unreachable,
    permanent_failure,
    refuse_broken_off,
    status_of,
)
from openclaw_skill.models.misshapen import recover_reply
from openclaw_skill.models.prefixes import SharedPrefixes
from openclaw_skill.models.providers import adapted, provider_of
from openclaw_skill.models.providers.history import for_any_model
from openclaw_skill.models.spec import ModelLike, is_embedded, model_identity, model_name, resolve_model
from openclaw_skill.models.throttle import Throttle
from openclaw_skill.redaction import describe

ToolSchema = dict[str, Any]
_CHECK_SECONDS = 20
_TRIES_TO_REACH = 3


class Endpoint:
    def __init__(self, model: ModelLike, concurrency: int, patience: Patience) -> None:
        self.chat = resolve_model(model)
        self.name = model_name(model)
        self.identity = model_identity(self.chat)
        self.embedded = is_embedded(self.chat)
        self.speaks_openai = hasattr(self.chat, "root_async_client")
        self._provider, self._adapted = provider_of(self.chat), adapted(self.chat)
        # This turns off if the server refuses one.
        self.enforces_schemas = bool(self._provider and self._provider.takes_schemas(self.chat))
        self._from_spec = isinstance(model, str)
        self._patience = patience
        self._throttle = Throttle(f"model {self.name}", concurrency, patience)
        self._prefixes = SharedPrefixes() if self._provider and self._provider.takes_marks else None
        self._was_reached = False

    def with_shared_start(self, messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
        """For a prompt of our own, which may be sent in two parts so that the first is cached."""
        return self._prefixes.with_shared_start(messages) if self._prefixes else messages

    async def call(
        self, messages: Sequence[BaseMessage], tools: Sequence[ToolSchema], options: dict[str, Any]
    ) -> AIMessage:
        async with self._prefixes.in_turn(messages, tools) if self._prefixes else nullcontext():
            try:
                return await self._call_until_answered(messages, tools, options)
            except FatalError:
                await self._throttle.drain()
                raise

    async def _call_until_answered(
        self, messages: Sequence[BaseMessage], tools: Sequence[ToolSchema], options: dict[str, Any]
    ) -> AIMessage:
        patience, failures, hangs = self._patience, 0, 0
        while True:
            async with self._throttle.slot() as sent:
                try:
                    reply = await self._call_once(messages, tools, options)
                except Exception as error:
                    if failure := permanent_failure(error, self.name):
                        raise failure from None
                    self._was_reached = self._was_reached or not (self._provider and is_unreachable(error))
                    if self._throttle.failed(sent, error):
                        continue  # a rate limit costs no attempt
                    failures += 1
                    if not self._was_reached and failures == _TRIES_TO_REACH:
                        raise self._unreachable(error) from None
                    if hung := isinstance(error, TimeoutError):
                        hangs += 1
                    cause = f"no reply in {patience.timeout:g} s" if hung else describe(error)
                else:
                    self._was_reached = True
                    self._throttle.answered(sent)
                    return reply
            if hangs == patience.timeouts or failures == patience.attempts:
                raise ModelError(f"model {self.name} failed {failures} times: {cause}")
            await asyncio.sleep(patience.delay(failures - 1))

    async def _call_once(
        self, messages: Sequence[BaseMessage], tools: Sequence[ToolSchema], options: dict[str, Any]
    ) -> AIMessage:
        try:
            runnable = self._adapted.bind_tools(tools) if tools else self._adapted
        except NotImplementedError:
            raise FatalError(f"model {self.name} cannot call tools, and these tasks need them") from None
        prompt, started = list(messages) if self._provider else for_any_model(messages), time.monotonic()
        # The embedded model cannot hang, and a long queue is no fault.
        async with asyncio.timeout(None if self.embedded else self._patience.timeout):
            try:
                reply = await runnable.ainvoke(prompt, **options)
            except ValidationError as error:
                reply = recover_reply(error)
        refuse_broken_off(reply)
        # What a task's timeout is charged. The embedded model's time depends on who else is in its queue.
        reply.response_metadata["seconds"] = 0 if self.embedded else round(time.monotonic() - started, 3)
        return reply

    async def check(self, *, free: bool = False) -> None:
        """Fail now, with the cause, if this model cannot be used at all. A `free` check sends no prompt."""
        if self.embedded:
            await asyncio.to_thread(self.chat.load)  # type: ignore[attr-defined]
        elif free and self._provider:
            error = await self._error_of(in_thread(self._provider.probe, self.chat))
            # A gateway may lack the probe's route, and a key may be allowed to chat and no more.
            if error and status_of(error) not in (403, 404) and "scope" not in str(error):
                self._stop_if_fatal(error)
        elif not free and await self._is_in_doubt():
            self._stop_if_fatal(await self._error_of(self._adapted.ainvoke([HumanMessage("Say OK.")])))

    async def _error_of(self, request: Awaitable[object]) -> Exception | None:
        try:
            await asyncio.wait_for(request, _CHECK_SECONDS)
        except Exception as error:
            if is_unreachable(error) or is_unreachable(error.__cause__ or error):
                raise self._unreachable(error) from None
            return error
        return None

    def _stop_if_fatal(self, error: Exception | None) -> None:
        if error and isinstance(failure := permanent_failure(error, self.name), FatalError):
            raise failure from None

    async def _is_in_doubt(self) -> bool:
        """Whether only a real call can tell. Listing a server's models is free, so try that first."""
        if not self.speaks_openai:
            return self._from_spec
        from openai import APIConnectionError

        chat: Any = self.chat
        client = chat.root_async_client.with_options(timeout=_CHECK_SECONDS, max_retries=2)
        try:
            listed = (await client.models.list()).data
            self._was_reached = True
            return chat.model_name not in [model.id for model in listed]
        except APIConnectionError as error:
            raise self._unreachable(error) from None
        except Exception as error:  # many servers have no list
            return status_of(error) in (401, 403)

    def _unreachable(self, error: Exception) -> FatalError:
        return FatalError(f"cannot reach the server of model {self.name}: {describe(error)}")
