"""What a model's calls cost: at the user's own price, or else by the table that genai-prices ships."""

import functools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.messages.utils import count_tokens_approximately

from openclaw_skill.config import Price, current_config
from openclaw_skill.errors import InputError
from openclaw_skill.models.spec import is_embedded, model_name, server_url
from openclaw_skill.models.usage import UsageRow

REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
_LONGEST_REPLY = 128_000  # tokens, for a model that states no limit


@dataclass(frozen=True)
class Tariff:
    """With neither `own` nor `listed`, the price is unknown."""

    own: Price | None = None
    listed: tuple[str, str] | None = None  # the provider's and the model's id in the table
    longest_reply: int = _LONGEST_REPLY

    @classmethod
    def of(cls, chat: BaseChatModel) -> Self:
        # Azure's class is in OpenAI's package, and Bedrock's in "langchain_aws".
        maker = "azure" if "Azure" in type(chat).__name__ else type(chat).__module__.partition(".")[0]
        provider = "local" if is_embedded(chat) else maker.removeprefix("langchain_")
        limits = [
            *(getattr(chat, name, None) for name in REPLY_LIMITS),
            (chat.profile or {}).get("max_output_tokens"),
        ]
        return cls.named(model_name(chat), provider, server_url(chat), chat.metadata, limits)

    @classmethod
    def named(
        cls,
        model: str,
        provider: str = "",
        url: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        reply_limits: Sequence[object] = (),
    ) -> Self:
        longest = next((n for n in reply_limits if isinstance(n, int) and n > 0), _LONGEST_REPLY)
        given = (metadata or {}).get("price")
        own = Price.of(given, f"the price of {model}") if given else current_config().price_of(model, url)
        if own is None and provider in ("local", "ollama") and not model.endswith("cloud"):
            own = Price(0, 0)
        return cls(own, None if own else _find(model, provider, url), longest)

    @property
    def is_known(self) -> bool:
        return bool(self.own or self.listed)

    def require(self, model: str) -> None:
        if not self.is_known:
            raise InputError(
                f"a limit on cost needs the price of model {model}, which is not known: name the model in"
                " openclaw-skill.toml, with price = {input = ..., output = ...} in dollars a million tokens"
            )

    def bill(self, model: str, role: str, prompt: Sequence[BaseMessage], reply: BaseMessage) -> UsageRow:
        """One call's row. A reply with no usage is counted by its text, or it would pass every budget."""
        if not (counted := getattr(reply, "usage_metadata", None)):
            sent, received = count_tokens_approximately(prompt), count_tokens_approximately([reply])
            return self.priced(UsageRow(model, role, 1, sent, received))
        sent, received = counted["input_tokens"], counted["output_tokens"]
        inputs, outputs = counted.get("input_token_details", {}), counted.get("output_token_details", {})
        hourly = _count(inputs, "1h_input_tokens")
        read = min(sent, _count(inputs, "cache_read"))
        written = min(
            sent - read, _count(inputs, "cache_creation") or hourly + _count(inputs, "5m_input_tokens")
        )
        row = UsageRow(model, role, 1, sent, received, read, written, _count(outputs, "reasoning"))
        return self.priced(row, min(hourly, written))

    def priced(self, row: UsageRow, hourly_writes: int = 0) -> UsageRow:
        return row._replace(cost=self._cost(row, hourly_writes))

    def repriced(self, row: UsageRow) -> UsageRow:
        """A stored row. The table's price of that day stands, but the user's own may have been mended."""
        return self.priced(row) if self.own or (self.listed and row.cost is None) else row

    def _cost(self, row: UsageRow, hourly_writes: int) -> float | None:
        if self.own:
            return self.own.dollars(
                row.input_tokens, row.output_tokens, row.cached_tokens, row.cache_write_tokens
            )
        if not self.listed:
            return None
        from genai_prices import Usage, calc_price

        calls = max(1, row.calls)  # long prompts have dearer tiers, so a sum is priced as its mean call
        usage = Usage(
            input_tokens=-(-row.input_tokens // calls),
            output_tokens=round(row.output_tokens / calls),
            cache_read_tokens=row.cached_tokens // calls,
            cache_write_tokens=row.cache_write_tokens // calls,
            cache_write_1h_tokens=hourly_writes,
        )
        return calls * float(calc_price(usage, self.listed[1], provider_id=self.listed[0]).total_price)


class Tariffs:
    """Each model's, looked up once."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[BaseChatModel, Tariff]] = {}  # holding the model keeps its id from reuse

    def of(self, chat: BaseChatModel) -> Tariff:
        if id(chat) not in self._known:
            self._known[id(chat)] = chat, Tariff.of(chat)
        return self._known[id(chat)][1]


def _count(details: Mapping[str, Any], kind: str) -> int:
    """OpenAI puts the service tier in front of the name."""
    return sum(tokens or 0 for name, tokens in details.items() if name.endswith(kind))


@functools.cache
def _find(model: str, provider: str, url: str | None) -> tuple[str, str] | None:
    """At its host, its provider or its maker, since a gateway serves other people's models."""
    from genai_prices import Usage, calc_price

    places: list[tuple[str, dict[str, Any]]] = [
        (model, {"provider_api_url": url}),
        (model, {"provider_id": provider or None}),
        (model.rpartition("/")[2], {}),
    ]
    for name, place in places:
        if all(place.values()):
            with suppress(LookupError):
                return calc_price(Usage(), name, **place).provider.id, name
    return None
