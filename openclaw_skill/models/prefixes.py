"""Orders a run's calls so that a prefix which they share is written to the provider's cache once."""

import asyncio
import contextlib
import hashlib
import json
import re
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence

from langchain_core.messages import BaseMessage

from openclaw_skill.fingerprint import digest
from openclaw_skill.models.providers.marks import SHARED

_LEAST_CHARACTERS = 3_000  # no provider caches much less than a thousand tokens
_LIFETIME_SECONDS = 300
_WRITE_SECONDS = 10  # an entry can be read once the reply has begun, so a long one is not waited for
_PARAGRAPH = re.compile(r".+?(?:\n\n(?=\S)|\Z)", re.DOTALL)


class SharedPrefixes:
    def __init__(self) -> None:
        self._last_seen: OrderedDict[str, float] = OrderedDict()
        self._being_written: dict[str, asyncio.Event] = {}

    def with_shared_start(self, messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
        """Notes in a lone prompt how many of its paragraphs a recent one began with too."""
        if len(messages) > 1 or not isinstance(text := messages[0].content, str):
            return messages
        so_far, shared = hashlib.sha256(), 0
        for paragraph in _PARAGRAPH.finditer(text):
            so_far.update(paragraph[0].encode(errors="replace"))
            if paragraph.end() >= _LEAST_CHARACTERS and self._is_recent(so_far.hexdigest()):
                shared = paragraph.end()
        return (
            [messages[0].model_copy(update={"additional_kwargs": {SHARED: shared}})] if shared else messages
        )

    @contextlib.asynccontextmanager
    async def in_turn(self, messages: Sequence[BaseMessage], tools: object) -> AsyncIterator[None]:
        """The first call with a prefix goes ahead. Sent together, each would pay to write it."""
        prefix = _prefix(messages, tools)
        key = digest(prefix)
        is_first = len(prefix) >= _LEAST_CHARACTERS and not self._is_recent(key)
        if written := self._being_written.get(key):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(written.wait(), _WRITE_SECONDS)
        if written or not is_first:
            yield
            return
        self._being_written[key] = asyncio.Event()
        try:
            yield
        finally:
            self._being_written.pop(key).set()

    def _is_recent(self, key: str) -> bool:
        """Whether it was seen within a cache entry's life, which starts again now."""
        now, seen = asyncio.get_running_loop().time(), self._last_seen
        while seen and next(iter(seen.values())) < now - _LIFETIME_SECONDS:
            seen.popitem(last=False)
        was_seen = seen.pop(key, None) is not None
        seen[key] = now
        return was_seen


def _prefix(messages: Sequence[BaseMessage], tools: object) -> str:
    """The tools, and all that comes before the latest request or that other requests begin with."""
    latest = max((number for number, message in enumerate(messages) if message.type == "human"), default=0)
    shared = messages[latest].text[: messages[latest].additional_kwargs.get(SHARED, 0)]
    return json.dumps([tools, [message.text for message in messages[:latest]], shared], default=str)
