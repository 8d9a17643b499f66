"""Each model reply is paid for once: stored when it arrives, and charged to the budget."""

import asyncio
import math
from collections import defaultdict
from contextlib import AbstractAsyncContextManager, nullcontext

from langchain_core.messages import AIMessage
from langchain_core.messages.utils import count_tokens_approximately

from openclaw_skill.models.client import ModelCall
from openclaw_skill.models.purse import Purse, Quote
from openclaw_skill.models.usage import UsageRow
from openclaw_skill.rollouts.budget import Budget
from openclaw_skill.rollouts.store import RunStore


class StoredReplies:
    def __init__(self, store: RunStore, budget: Budget) -> None:
        self._store, self._budget, self.purse = store, budget, budget.purse
        self._charged: set[str] = set()
        self._metered: set[str] = set()  # a reply charged on resume still belongs to its unfinished rollout
        self._in_flight: dict[str, asyncio.Event] = {}
        self._longest_reply: dict[str, int] = defaultdict(lambda: 64)  # by role

    async def answer(self, call: ModelCall) -> AIMessage:
        while twin := self._in_flight.get(call.key):
            await twin.wait()
        if stored := self._store.reply(call.key):
            reply, row = stored, usage_of(call, stored, self.purse)
            self.charge(call.key, row, reused=True)
        else:
            reply, row = await self._send(call)
        self._longest_reply[call.role] = max(self._longest_reply[call.role], row.output_tokens)
        if call.meter is not None and call.key not in self._metered:
            self._metered.add(call.key)
            call.meter.add(*row)
        return reply

    def forget(self, key: str) -> None:
        self._store.forget_reply(key)
        self._charged.discard(key)
        self._metered.discard(key)

    def charge(self, key: str, row: UsageRow, *, reused: bool) -> None:
        """Count a reply, unless this run already has."""
        if key not in self._charged:
            self._charged.add(key)
            (self._budget.replayed if reused else self._budget.usage).add(*row)

    async def _send(self, call: ModelCall) -> tuple[AIMessage, UsageRow]:
        budget, purse, estimate = self._budget, self.purse, 0
        if budget.max_tokens < math.inf:
            sent = count_tokens_approximately(call.messages, chars_per_token=3)
            estimate = sent + self._longest_reply[call.role]
        payment: AbstractAsyncContextManager[None] = nullcontext()
        if purse.is_limited:
            tariff = purse.tariffs.of(call.chat)
            payment = purse.paying(Quote.of(tariff, call.model, call.role, call.messages, call.tools))
        self._in_flight[call.key] = asyncio.Event()
        try:
            async with budget.timed(), payment, budget.promise(estimate):
                reply = await call.send()
                row = usage_of(call, reply, purse)
                self.charge(call.key, row, reused=False)
            self._store.add_reply(call.key, reply, row)
            return reply, row
        finally:
            self._in_flight.pop(call.key).set()


def usage_of(call: ModelCall, reply: AIMessage, purse: Purse) -> UsageRow:
    return purse.tariffs.of(call.chat).bill(call.model, call.role, call.messages, reply)
