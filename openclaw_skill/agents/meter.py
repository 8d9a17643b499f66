"""Watches the LangChain model and tool calls that a user's agent makes on its own."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage, message_chunk_to_message
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tracers.context import register_configure_hook

from openclaw_skill.agents.base import Episode
from openclaw_skill.agents.equipment import Equipment
from openclaw_skill.agents.fixtures import running_fixture
from openclaw_skill.errors import FatalError, OpenClawSkillError, SandboxError
from openclaw_skill.models.failures import is_outage, permanent_failure
from openclaw_skill.models.misshapen import misshapen_reply
from openclaw_skill.models.prices import REPLY_LIMITS, Tariff
from openclaw_skill.models.purse import Purse, Quote
from openclaw_skill.stopwatch import Stopwatch

_BACK_OFF = "back-off"


class Halted(BaseException):
    """Like a cancellation, it is no error: LangChain does not log it, and nothing retries it."""


class Meter(BaseCallbackHandler):
    """Counts tokens, refuses calls beyond the limit, and notes whether any prompt held the skills.

    It pauses the task's time for each call, which may hide a client's retries, and from a failed call to
    the next one. It also stops a real tool whose name `is_barred`.
    """

    raise_error = True
    run_inline = True

    def __init__(
        self,
        episode: Episode,
        name: str,
        skill_text: Callable[[], str],
        watch: Stopwatch,
        is_barred: Callable[[str], bool],
    ) -> None:
        self.calls = self.turns_left = 0
        self.refused = self.saw_skills = False
        self.failure: Exception | None = None  # the server's, unless a call has succeeded since
        self.sandbox_failure: SandboxError | None = None
        self.real_tool: str | None = None
        self.steps: list[BaseMessage] = []  # replies and tool results, as they came
        self.equipment = Equipment()
        self._usage, self._name, self._watch = episode.usage, name, watch
        self.toll = Toll(episode.models.journal.purse)
        self._skill_text, self._is_barred = skill_text, is_barred
        self._started: dict[UUID, tuple[str, Tariff, list[BaseMessage]]] = {}
        self._lock = threading.Lock()

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **details: Any
    ) -> None:
        with self._lock:
            if self.turns_left <= 0 or self.real_tool:
                self.refused = True
                raise Halted("the task allows no more model calls")
            self.turns_left -= 1
            self.calls += 1
        # One line of it, since an application may indent or wrap the text.
        if sign := max(map(str.strip, self._skill_text().splitlines()), key=len, default=""):
            self.saw_skills = self.saw_skills or any(sign in message.text for message in messages[0])
        system = "\n\n".join(message.text for message in messages[0] if message.type == "system")
        tools = (details.get("invocation_params") or {}).get("tools") or ()
        self.equipment.note(system.replace(self._skill_text(), ""), tools)
        metadata, given = details.get("metadata") or {}, details.get("invocation_params") or {}
        model, provider = metadata.get("ls_model_name") or self._name, metadata.get("ls_provider", "")
        limits = metadata.get("ls_max_tokens"), *map(given.get, REPLY_LIMITS)
        tariff = Tariff.named(model, provider, None, metadata, limits)
        self._started[run_id] = model, tariff, messages[0]
        self.toll.expect(run_id, lambda: Quote.of(tariff, model, "target", messages[0], tools))
        self._watch.pause(run_id)
        self._watch.resume(_BACK_OFF)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        """A call that the server failed is no turn, or an outage would be scored as the agent's failure."""
        if reply := misshapen_reply(error):
            self._count(reply, run_id)
            return
        self.toll.release(run_id)
        with self._lock:
            if self._started.pop(run_id, None):
                self.turns_left += 1
        if isinstance(error, Exception) and _is_outage(error):
            self.failure = error
            self._watch.pause(_BACK_OFF)
        self._watch.resume(run_id)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        generation = next((item for group in response.generations for item in group), None)
        self._count(generation.message if isinstance(generation, ChatGeneration) else None, run_id)

    def on_tool_start(self, serialized: dict[str, Any], *_: Any, **details: Any) -> None:
        if self._is_barred(name := serialized["name"]) and running_fixture.get() != name:
            self.real_tool = name
            raise Halted(f"the task keeps the real tool {name} from running")

    def on_tool_end(self, output: Any, **details: Any) -> None:
        if isinstance(output, ToolMessage):
            self.steps.append(output)

    def on_tool_error(self, error: BaseException, **details: Any) -> None:
        if isinstance(error, SandboxError):
            self.sandbox_failure = error

    def _count(self, reply: BaseMessage | None, run_id: UUID) -> None:
        self.failure = None
        self._watch.resume(run_id)
        if run_id in self._started and reply is not None:
            model, tariff, prompt = self._started.pop(run_id)
            with self._lock:
                self.steps.append(message_chunk_to_message(reply))
                self._usage.add(*tariff.bill(model, "target", prompt, reply))
        self.toll.release(run_id)


class Toll(BaseCallbackHandler):
    """Holds each call until the limit on cost has room for it. Only an async handler can wait for that."""

    raise_error = True

    def __init__(self, purse: Purse) -> None:
        self.refusal: OpenClawSkillError | None = None
        self._purse = purse
        self._due: dict[UUID, tuple[Callable[[], Quote], asyncio.AbstractEventLoop | None]] = {}
        self._admitted: dict[UUID, Quote] = {}

    @contextmanager
    def collecting(self) -> Iterator[None]:
        token = _current_toll.set(self if self._purse.is_limited else None)
        try:
            yield
        finally:
            _current_toll.reset(token)
            for run_id in list(self._admitted):  # cancelled calls
                self.release(run_id)

    def expect(self, run_id: UUID, quote: Callable[[], Quote]) -> None:
        """Called where the call is made, which a handler that is async may not be."""
        if self._purse.is_limited:
            self._due[run_id] = quote, asyncio._get_running_loop()

    async def on_chat_model_start(self, *_: Any, run_id: UUID, **details: Any) -> None:
        make_quote, callers_loop = self._due.pop(run_id)
        # A blocking call from async code holds up its loop, and with it the calls that it would wait for.
        can_wait = callers_loop in (None, asyncio.get_running_loop())
        try:
            await self._purse.admit(quote := make_quote(), wait=can_wait)
        except OpenClawSkillError as error:
            self.refusal = error
            raise Halted(str(error)) from None
        self._admitted[run_id] = quote

    def release(self, run_id: UUID) -> None:
        if quote := self._admitted.pop(run_id, None):
            self._purse.release(quote)


def _is_outage(error: Exception) -> bool:
    """Not a refusal of this one request, such as a content filter's, which an agent may rightly handle."""
    lasting = permanent_failure(error, "")
    return isinstance(lasting, FatalError) if lasting else isinstance(error, TimeoutError) or is_outage(error)


# LangChain adds it to every call in this context, also where the agent passes no config along.
current_meter: ContextVar[Meter | None] = ContextVar("current_meter", default=None)
register_configure_hook(current_meter, inheritable=True)
_current_toll: ContextVar[Toll | None] = ContextVar("current_toll", default=None)
register_configure_hook(_current_toll, inheritable=True)
