"""What a model remembers of a sequence, and how sequences share it."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import torch

# A shared run of tokens costs one more attention call a layer, so a shorter one is copied instead.
MIN_SHARED = 32
SPARE_TOKENS = 32
MAX_CACHED = 256


def common_length(a: list[int], b: list[int]) -> int:
    """The length of the longest prefix of both."""
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


@dataclass(eq=False)
class Block:
    """Keys and values from position `start` on. One context appends to it, and any number read it."""

    start: int
    memory: torch.Tensor  # (2 * layers, 1, heads, capacity, head size): each layer's keys, then its values

    def between(self, start: int, end: int) -> torch.Tensor:
        return self.memory[..., start - self.start : end - self.start, :]

    def copy(self, end: int, capacity: int) -> "Block":
        block = Block(self.start, _allocate(self.memory, capacity))
        block.between(self.start, end).copy_(self.between(self.start, end))
        return block


def _allocate(like: torch.Tensor, capacity: int) -> torch.Tensor:
    return like.new_empty(*like.shape[:-2], capacity, like.shape[-1])


@dataclass(eq=False)
class Context:
    """The tokens that a model has read, and what it computed from them.

    Each block holds the positions up to the start of the next, and only the last is this context's own.
    `state` is a transformers cache, for whatever blocks do not hold. It cannot be cut back to a prefix.
    """

    tokens: list[int] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    state: Any = None

    def fork(self, length: int) -> "Context":
        """A new context that has read the first `length` tokens."""
        blocks = [block for block in self.blocks if block.start < length]
        if blocks and length - blocks[-1].start < MIN_SHARED:
            blocks[-1] = blocks[-1].copy(length, MIN_SHARED)
        elif self.blocks:
            blocks.append(Block(length, _allocate(self.blocks[0].memory, 0)))
        return Context(self.tokens[:length], blocks, deepcopy(self.state))

    def reserve(self, length: int) -> None:
        """Make room for `length` tokens in all."""
        if not self.blocks:
            return
        own = self.blocks[-1]
        needed = length - own.start
        if needed > own.memory.shape[-2]:
            written = len(self.tokens) - own.start
            own.memory = own.copy(len(self.tokens), needed + max(SPARE_TOKENS, written // 4)).memory


@dataclass
class Feed:
    """One context's part in a forward pass: the tokens to read, and how many of the last need logits."""

    context: Context
    tokens: list[int]
    logits: int


def memory_used(contexts: Iterable[Context]) -> int:
    blocks: set[Block] = set()
    states = 0
    for context in contexts:
        blocks.update(context.blocks)
        states += sum(_tensor_bytes(vars(layer)) for layer in getattr(context.state, "layers", ()))
    return states + sum(block.memory.nbytes for block in blocks)


def _tensor_bytes(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return sum(map(_tensor_bytes, value))
    return value.nbytes if isinstance(value, torch.Tensor) else 0


def longest_prefix(tokens: list[int], contexts: Iterable[Context]) -> tuple[int, Context | None]:
    """The longest prefix of `tokens` that can be forked from one of the contexts."""
    best, source = 0, None
    for context in contexts:
        if best < min(len(context.tokens), len(tokens)) and context.tokens[best] == tokens[best]:
            length = common_length(context.tokens, tokens)
            if length > best and (context.state is None or length == len(context.tokens)):
                best, source = length, context
    return best, source


class PrefixCache:
    """The contexts of earlier requests, least recently used first."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.contexts: list[Context] = []

    def use(self, context: Context) -> None:
        if context in self.contexts:
            self.contexts.remove(context)
        self.contexts.append(context)

    def trim(self, running: list[Context]) -> None:
        """Forget the oldest until the rest fit in the budget beside the running ones."""
        del self.contexts[:-MAX_CACHED]
        while self.contexts and memory_used([*running, *self.contexts]) > self.budget:
            del self.contexts[0]
