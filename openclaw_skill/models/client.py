"""A model in one role, whose replies are stored and counted."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import BaseModel

from openclaw_skill.errors import UnreadableReply
from openclaw_skill.fingerprint import digest
from openclaw_skill.models.endpoint import Endpoint, ToolSchema
from openclaw_skill.models.failures import Patience, RejectedRequest
from openclaw_skill.models.purse import Purse
from openclaw_skill.models.spec import ModelLike
from openclaw_skill.models.structured import correction, parse_reply, response_format, with_schema
from openclaw_skill.models.throttle import Throttle
from openclaw_skill.models.usage import Usage
from openclaw_skill.stopwatch import off_the_clock

Schema = TypeVar("Schema", bound=BaseModel)
Prompt = str | Sequence[BaseMessage]


@dataclass(frozen=True)
class ModelCall:
    key: str
    model: str
    role: str
    messages: Sequence[BaseMessage]
    meter: Usage | None  # of the rollout that makes the call
    send: Callable[[], Awaitable[AIMessage]]
    chat: BaseChatModel
    tools: Sequence[ToolSchema] = ()


class Journal(Protocol):
    """Where replies are kept and paid for."""

    purse: Purse

    async def answer(self, call: ModelCall) -> AIMessage:
        """The stored reply, or else a new one from `call.send`."""

    def forget(self, key: str) -> None:
        """Never give this reply again."""


@dataclass(frozen=True)
class Model:
    """Calls with equal input and `sample` get one reply, so ask for another sample to get another.

    `hints` (`max_tokens`, `temperature`, `regex`) steer the embedded model only: hosted models sample
    by default, and those that reason reject a temperature and need their tokens.
    """

    endpoint: Endpoint
    role: str
    pool: "ModelPool"

    @property
    def name(self) -> str:
        return self.endpoint.name

    @property
    def identity(self) -> str:
        return self.endpoint.identity

    async def reply(
        self, prompt: Prompt, *, tools: Sequence[ToolSchema] = (), sample: int = 0, **hints: Any
    ) -> AIMessage:
        return await self._answer(self._call(_as_messages(prompt), tools, sample, hints))

    async def structured(
        self, prompt: Prompt, schema: type[Schema], *, sample: int = 0, described: bool = False, **hints: Any
    ) -> Schema:
        """A reply checked against `schema`, and asked for again once. Raises `UnreadableReply`.

        If the prompt has `described` the reply, the schema is spelled out only for the second try.
        """
        messages, keys = _as_messages(prompt), []
        for add_schema in (not described, described):
            if add_schema and not self.endpoint.embedded:
                messages = with_schema(messages, schema)
            call = self._call(messages, (), sample, hints, schema)
            reply = await self._answer(call)
            try:
                return parse_reply(reply, schema)
            except ValueError as error:
                problem = str(error)
            keys.append(call.key)
            messages = [*messages, *correction(reply, problem)]
        for key in keys:
            self.pool.journal.forget(key)
        raise UnreadableReply(f"model {self.name} gave two unreadable replies: {problem}")

    async def _answer(self, call: ModelCall) -> AIMessage:
        with off_the_clock():
            return await self.pool.journal.answer(call)

    def _call(
        self,
        messages: Sequence[BaseMessage],
        tools: Sequence[ToolSchema],
        sample: int,
        hints: dict[str, Any],
        schema: type[BaseModel] | None = None,
    ) -> ModelCall:
        endpoint = self.endpoint
        options = {"seed": sample, **hints} if endpoint.embedded else {}
        if schema and endpoint.embedded:
            options["response_format"] = response_format(schema)

        async def send() -> AIMessage:
            await self.pool.ready()
            if schema and endpoint.enforces_schemas:
                body = getattr(endpoint.chat, "extra_body", None) or {}
                try:
                    body = {**body, "response_format": response_format(schema)}
                    return await endpoint.call(messages, tools, {"extra_body": body})
                except RejectedRequest:
                    endpoint.enforces_schemas = False
            # The target's prompts go out exactly as a deployed agent sends them.
            sent = messages if self.role == "target" else endpoint.with_shared_start(messages)
            return await endpoint.call(sent, tools, options)

        content = [self.identity, [_content(message) for message in messages], tools, sample, options]
        if self.pool.measurement:
            content.append(self.pool.measurement)
        key = digest(json.dumps(content, default=str))
        return ModelCall(key, self.name, self.role, messages, self.pool.meter, send, endpoint.chat, tools)


@dataclass(frozen=True)
class ModelPool:
    """A run's models. A model that plays several roles has one concurrency limit."""

    journal: Journal
    concurrency: int
    patience: Patience = field(default_factory=Patience)
    meter: Usage | None = None
    measurement: str = ""  # replies of one measurement never answer another's calls
    # By spec or object id. Each endpoint holds its chat model, so an id is never reused.
    _endpoints: dict[str | int, Endpoint] = field(default_factory=dict)
    _checks: dict[Endpoint, asyncio.Future[None]] = field(default_factory=dict)
    _throttles: dict[str, Throttle] = field(default_factory=dict)

    def get(self, model: ModelLike, role: str) -> Model:
        key = model if isinstance(model, str) else id(model)
        if key not in self._endpoints:
            self._endpoints[key] = Endpoint(model, self.concurrency, self.patience)
        return Model(self._endpoints[key], role, self)

    def throttle(self, agent: str) -> Throttle:
        """For the rollouts of an agent, whose own models' calls cannot be held back one by one."""
        if agent not in self._throttles:
            self._throttles[agent] = Throttle(f"agent {agent}", self.concurrency, self.patience)
        return self._throttles[agent]

    @property
    def endpoints(self) -> list[Endpoint]:
        return list(self._endpoints.values())

    @property
    def identities(self) -> list[str]:
        return [endpoint.identity for endpoint in self._endpoints.values()]

    def metered(self, meter: Usage, measurement: str = "") -> Self:
        """The same models, also counting their use in `meter`."""
        return replace(self, meter=meter, measurement=measurement)

    async def ready(self) -> None:
        """Check every model named so far, once, so that a bad optimizer is found before any rollout."""
        for endpoint in list(self._endpoints.values()):
            if endpoint not in self._checks:
                self._checks[endpoint] = asyncio.ensure_future(endpoint.check())
            await asyncio.shield(self._checks[endpoint])


def _as_messages(prompt: Prompt) -> list[BaseMessage]:
    return [HumanMessage(prompt)] if isinstance(prompt, str) else list(prompt)


def _content(message: BaseMessage) -> object:
    """A message without its ids and timings, which differ between equal conversations."""
    calls = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
    return message.type, message.content, [(call["name"], call["args"]) for call in calls]
