"""A call on its way out, and what a provider may do to it."""

from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage


@dataclass
class Outgoing:
    chat: Any  # of the provider's own class, which is not imported: its package may be absent
    messages: list[BaseMessage]
    options: dict[str, Any]  # with the tools, in the package's own format
    is_moved: bool = False  # to another API than the user's model would have used
    is_marked: bool = False  # for caching, by us

    @property
    def tools(self) -> list[Any]:
        return list(self.options.get("tools") or ())

    def configure(self, **settings: object) -> None:
        """For this call only: the user's model stays as it is."""
        self.chat = self.chat.model_copy(update=settings)


class Provider:
    """One model at one address. It remembers what that server has refused."""

    labels: tuple[str, ...] = ()  # what its package puts in a reply's `model_provider`
    asks_server = False  # whether `prepare` may block

    def __init__(self, model: str, url: str) -> None:
        self.model, self.url = model.lower(), url
        self.takes_marks = self.is_claude

    @property
    def is_claude(self) -> bool:
        return "claude" in self.model

    def route(self, call: Outgoing) -> str:
        """Choose among the provider's APIs, and name the choice. Replies do not pass between them."""
        return ""

    def prepare(self, call: Outgoing) -> None:
        """Make the call one that the provider accepts."""

    def mark(self, call: Outgoing) -> None:
        """Tell the provider which prefixes to cache."""

    def learn(self, refusal: str, call: Outgoing) -> bool:
        """Whether the call is worth sending again, in the form that this refusal asks for."""
        return False

    def probe(self, chat: Any) -> None:
        """Make a request that is free and needs the key, if there is one. It blocks."""

    def takes_schemas(self, chat: Any) -> bool:
        """Whether to try `response_format`, with which servers such as vLLM hold a model to a schema."""
        return False
