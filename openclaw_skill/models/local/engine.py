"""Continuous batching: requests join and leave a model's batch between forward passes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch

from openclaw_skill.errors import ModelError
from openclaw_skill.models.local.context import (
    Context,
    Feed,
    PrefixCache,
    common_length,
    longest_prefix,
    memory_used,
)
from openclaw_skill.models.local.generation import Generation
from openclaw_skill.models.local.runner import Runner

MAX_RUNNING = 32
STEP_TOKENS = 256
# A step this small spends its time reading weights, so guessed tokens ride along almost free.
CHEAP_TOKENS = 12
WORTH_SHARING = 16

# One thread runs a step of each busy model in turn, so models never compete for the cores.
_thread = ThreadPoolExecutor(1, thread_name_prefix="embedded-model")


@dataclass(eq=False)
class Slot:
    """A running generation. A model with a recurrent state keeps a copy of it at each of `forks`."""

    generation: Generation
    context: Context
    forks: list[int]

    @property
    def unread(self) -> int:
        return len(self.generation.tokens) - len(self.context.tokens)


class Engine:
    """Schedules one model's generations. Only `submit` is called from other threads."""

    def __init__(self, runner: Runner, memory: int) -> None:
        self.runner = runner
        self.cache = PrefixCache(memory)
        self.running: list[Slot] = []
        self.waiting: list[Generation] = []
        self._weights = ""
        self._lock = threading.Lock()
        self._arrived: list[Generation] = []
        self._scheduled = False

    def submit(self, generation: Generation) -> None:
        with self._lock:
            self._arrived.append(generation)
            if not self._scheduled:
                _thread.submit(self._take_turn)
                self._scheduled = True

    def _take_turn(self) -> None:
        with self._lock:
            self.waiting += self._arrived
            self._arrived = []
        try:
            with torch.inference_mode():
                self._step()
            with self._lock:
                self._scheduled = bool(self.running or self.waiting or self._arrived)
                if self._scheduled:
                    _thread.submit(self._take_turn)
        except Exception as error:  # out of memory, say, or the interpreter is shutting down
            self._fail(error)

    def _fail(self, cause: Exception) -> None:
        with self._lock:
            lost = [*(slot.generation for slot in self.running), *self.waiting, *self._arrived]
            self.running, self.waiting, self._arrived, self.cache.contexts = [], [], [], []
            self._scheduled = False
        for generation in lost:
            error = ModelError(f"the embedded model failed: {cause!r}")
            error.__cause__ = cause
            generation.fail(error)

    def _step(self) -> None:
        self._retire()
        self._admit()
        plan = self._plan()
        if not plan:
            return
        for (slot, feed), logits in zip(plan.items(), self.runner.run(list(plan.values())), strict=True):
            generation, read = slot.generation, slot.context.tokens
            if feed.logits:
                guesses = read[len(generation.tokens) :]
                kept = generation.advance(logits.numpy(), guesses)
                del read[len(read) - len(guesses) + kept :]
            if slot.forks and slot.forks[0] == len(read):
                self.cache.use(slot.context.fork(slot.forks.pop(0)))
        self._retire()

    def _retire(self) -> None:
        self.waiting = [generation for generation in self.waiting if not generation.future.done()]
        for slot in [slot for slot in self.running if slot.generation.future.done()]:
            self.running.remove(slot)
            if slot.generation.weights == self._weights:
                self.cache.use(slot.context)
        self.cache.trim([slot.context for slot in self.running])

    def _admit(self) -> None:
        for generation in list(self.waiting):
            if len(self.running) >= MAX_RUNNING or sum(slot.unread for slot in self.running) >= STEP_TOKENS:
                return
            if generation.weights != self._weights:
                self._weights, self.cache.contexts = generation.weights, []
            current = [slot for slot in self.running if slot.generation.weights == self._weights]
            prefix = generation.tokens[:-1]  # the last token is always read, for its logits
            known, source = longest_prefix(
                prefix, [*(s.context for s in current), *self.cache.contexts[::-1]]
            )
            if any(self._will_offer(slot, prefix) >= known + WORTH_SHARING for slot in current):
                continue
            needed = (len(prefix) - known) * self.runner.token_bytes
            if self.running and memory_used(s.context for s in self.running) + needed > self.cache.budget:
                return
            if source in self.cache.contexts:
                self.cache.use(source)
            self.waiting.remove(generation)
            generation.cached_tokens = min(known, generation.prompt_length)
            slot = Slot(generation, self.runner.new_context(), self._forks(prefix, known))
            self.running.append(slot)
            if source:
                slot.context = source.fork(known)

    def _will_offer(self, slot: Slot, prefix: list[int]) -> int:
        """How much of `prefix` can be forked from a slot once it has read its prompt."""
        common = common_length(slot.generation.tokens, prefix) if slot.unread > 1 else 0
        return max((n for n in slot.forks if n <= common), default=0) if self.runner.stateful else common

    def _forks(self, prefix: list[int], known: int) -> list[int]:
        """The first and the last place where another request parts from this one."""
        if not self.runner.stateful:
            return []
        generations = [*self.waiting, *(slot.generation for slot in self.running)]
        others = [*(other.tokens for other in generations), *(other.tokens for other in self.cache.contexts)]
        places = [n for other in others if (n := common_length(prefix, other)) >= known + WORTH_SHARING]
        return sorted({min(places), max(places)}) if places else []

    def _plan(self) -> dict[Slot, Feed]:
        """What each slot reads next: replies first, then prompts in order of arrival."""
        plan = {}
        room = STEP_TOKENS
        cheap = max(0, CHEAP_TOKENS - sum(slot.unread for slot in self.running))
        for slot in sorted(self.running, key=lambda slot: slot.unread > WORTH_SHARING):
            if room <= 0:
                break
            generation, start = slot.generation, len(slot.context.tokens)
            tokens = generation.tokens[start : min([start + room, *slot.forks])]
            complete = len(tokens) == slot.unread
            guesses = generation.guess(cheap) if complete and not self.runner.stateful else []
            slot.context.reserve(len(generation.tokens) + len(guesses))
            plan[slot] = Feed(slot.context, tokens + guesses, 1 + len(guesses) if complete else 0)
            room -= len(tokens) + len(guesses)
            cheap = max(0, cheap - len(guesses))
        return plan
