"""Each model reply is paid for once: stored when it arrives, and charged to the budget."""

import asyncio
import math
from collections import defaultdict

from langchain_core.messages import AIMessage
from langchain_core.messages.utils import count_tokens_approximately

from openclaw_skill.errors import BudgetExhausted
from openclaw_skill.models.client import ModelCall
from openclaw_skill.models.usage import UsageRow
from openclaw_skill.rollouts.budget import Budget
from openclaw_skill.rollouts.store import RunStore


class StoredReplies:
    def __init__(self, store: RunStore, budget: Budget) -> None:
        self._store, self._budget = store, budget
        self._charged: set[str] = set()
        self._metered: set[str] = set()  # a reply charged on resume still belongs to its unfinished rollout
        self._in_flight: dict[str, asyncio.Event] = {}
        self._longest_reply: dict[str, int] = defaultdict(lambda: 64)  # by role

    async def answer(self, call: ModelCall) -> AIMessage:
        while twin := self._in_flight.get(call.key):
            await twin.wait()
        stored = self._store.reply(call.key)
        reply = stored or await self._send(call)
        row = usage_of(call, reply)
        self._longest_reply[call.role] = max(self._longest_reply[call.role], row[4])
        self.charge(call.key, row, reused=stored is not None)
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
            self._budget.usage.add(*row)
            if reused:
                self._budget.reused_calls += 1

    async def _send(self, call: ModelCall) -> AIMessage:
        budget, estimate = self._budget, 0
        if budget.max_tokens < math.inf:
            sent = count_tokens_approximately(call.messages, chars_per_token=3)
            estimate = sent + self._longest_reply[call.role]
        self._in_flight[call.key] = asyncio.Event()
        try:
            async with budget.promise(estimate):
                left = budget.seconds_left
                async with asyncio.timeout(None if left == math.inf else left):
                    reply = await call.send()
            self._store.add_reply(call.key, reply, usage_of(call, reply))
            return reply
        except TimeoutError:
            raise BudgetExhausted("time") from None
        finally:
            self._in_flight.pop(call.key).set()


def usage_of(call: ModelCall, reply: AIMessage) -> UsageRow:
    if counted := reply.usage_metadata:
        return call.model, call.role, 1, counted["input_tokens"], counted["output_tokens"]
    # A model that reports no usage must not slip past the token budget.
    sent, received = count_tokens_approximately(call.messages), count_tokens_approximately([reply])
    return call.model, call.role, 1, sent, received
