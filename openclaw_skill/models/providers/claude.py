"""Claude, which caches only what is marked: from Anthropic, Bedrock and OpenRouter."""

from typing import Any

from langchain_core.messages import HumanMessage

from openclaw_skill.models.providers import marks
from openclaw_skill.models.providers.base import Outgoing, Provider


class MessagesApi(Provider):
    """Anthropic's format, which Bedrock's InvokeModel takes for Claude too."""

    labels: tuple[str, ...] = ("anthropic", "bedrock")

    def mark(self, call: Outgoing) -> None:
        _mark_messages(call, marks.cache_control)
        if tools := call.tools:  # they come first, so they are shared whatever the skill
            call.options["tools"] = [*tools[:-1], *marks.cache_control(tools[-1])]
        if marks.goes_on(call):
            call.options["cache_control"] = marks.EPHEMERAL


class Anthropic(MessagesApi):
    @property
    def is_claude(self) -> bool:
        return True  # whatever a gateway calls it

    def probe(self, chat: Any) -> None:
        chat.get_num_tokens_from_messages([HumanMessage("Hi")])


class Converse(Provider):
    labels = ("bedrock_converse", "bedrock")

    def __init__(self, model: str, url: str) -> None:
        super().__init__(model, url)
        self.takes_marks = self.is_claude or "amazon.nova" in self.model

    def mark(self, call: Outgoing) -> None:
        _mark_messages(call, lambda block: [block, {"cachePoint": {"type": "default"}}])
        if marks.goes_on(call):  # the package then marks the tools and the last message
            call.options["cache_control"] = marks.EPHEMERAL


class OpenRouter(Provider):
    labels = ("openrouter",)

    def prepare(self, call: Outgoing) -> None:
        if not call.chat.max_retries:  # its SDK takes that for its default, which is to retry for an hour
            call.options.setdefault("retries", None)

    def mark(self, call: Outgoing) -> None:
        _mark_messages(call, marks.cache_control)
        if marks.goes_on(call):
            call.options["cache_control"] = marks.EPHEMERAL


def _mark_messages(call: Outgoing, marker: marks.Marker) -> None:
    marks.mark_system(call, marker)
    marks.mark_history(call, marker)
    marks.mark_shared_start(call, marker)
