"""Watches the LangChain model calls that a user's agent makes on its own."""

import logging
import threading
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ModelError
from langchain_core.messages import BaseMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tracers.context import register_configure_hook

from openclaw_skill.errors import Unscorable
from openclaw_skill.models import Usage
from openclaw_skill.models.failures import permanent_failure, status_of
from openclaw_skill.stopwatch import Stopwatch

_BACK_OFF = "back-off"


class Halted(RuntimeError):
    """A kind of error that LangGraph's retry policies leave alone."""


class Meter(BaseCallbackHandler):
    """Counts tokens, refuses calls beyond the limit, and notes whether any prompt held the skills.

    It pauses the task's time for each call, which may hide a client's retries, and from a failed call to
    the next one.
    """

    raise_error = True
    run_inline = True

    def __init__(self, usage: Usage, name: str, skill_text: str, watch: Stopwatch) -> None:
        self.calls = self.turns_left = 0
        self.refused = self.saw_skills = False
        self.failure: BaseException | None = None  # the server's, unless a call has succeeded since
        self._usage, self._name, self._watch = usage, name, watch
        # One line of it, since an application may indent or wrap the text.
        self._sign = max(map(str.strip, skill_text.splitlines()), key=len, default="")
        self._started: dict[UUID, tuple[str, int]] = {}
        self._lock = threading.Lock()

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **details: Any
    ) -> None:
        with self._lock:
            if self.turns_left <= 0:
                self.refused = True
                raise Halted("the task allows no more model calls")
            self.turns_left -= 1
            self.calls += 1
        self.saw_skills = self.saw_skills or any(self._sign in message.text for message in messages[0])
        model = (details.get("metadata") or {}).get("ls_model_name") or self._name
        self._started[run_id] = model, count_tokens_approximately(messages[0])
        self._watch.pause(run_id)
        self._watch.resume(_BACK_OFF)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        """A call that the server failed is no turn, or an outage would be scored as the agent's failure."""
        with self._lock:
            self.turns_left += self._started.pop(run_id, None) is not None
        if isinstance(error, Exception) and _is_outage(error):
            self.failure = error
            self._watch.pause(_BACK_OFF)
        self._watch.resume(run_id)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        self.failure = None
        self._watch.resume(run_id)
        generation = next((item for group in response.generations for item in group), None)
        if run_id not in self._started or not isinstance(generation, ChatGeneration):
            return
        model, sent = self._started.pop(run_id)
        # A model that reports no usage must not slip past the token budget.
        counted = getattr(generation.message, "usage_metadata", None) or {
            "input_tokens": sent,
            "output_tokens": count_tokens_approximately([generation.message]),
        }
        with self._lock:
            self._usage.add(model, "target", 1, counted["input_tokens"], counted["output_tokens"])


def _is_outage(error: Exception) -> bool:
    """Not a refusal of this one request, such as a content filter's, which an agent may rightly handle."""
    from_server = isinstance(error, ModelError | ConnectionError | TimeoutError) or status_of(error)
    return bool(from_server) and not isinstance(permanent_failure(error, ""), Unscorable)


# LangChain adds it to every call in this context, also where the agent passes no config along.
current_meter: ContextVar[Meter | None] = ContextVar("current_meter", default=None)
register_configure_hook(current_meter, inheritable=True)
# LangChain logs whatever a callback raises, and this is no fault.
logging.getLogger("langchain_core.callbacks.manager").addFilter(lambda log: "Halted(" not in log.getMessage())
