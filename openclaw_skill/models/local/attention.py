"""Attention for many sequences laid end to end in one row, with no padding.

A run of keys is read once, by the queries of all the sequences that share it. A query's results
from its several runs are then merged by their log-sum-exp, which equals one softmax over them all.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from transformers import AttentionInterface

from openclaw_skill.models.local.context import Block, Feed

IMPLEMENTATION = "openclaw_skill_packed"
HIDDEN = -1e30  # finite, so that a query which sees none of a run gives it weight zero, not NaN
_WORTH_ROUNDING = 2**14  # scores a head; oneDNN compiles a kernel for each shape, which fewer do not repay
_SCORES_AT_ONCE = 2**18  # so that they stay in the core's own cache


@dataclass
class Stretch:
    """Consecutive positions of one block, and the rows of the batch that attend to them."""

    start: int
    end: int
    memory: tuple[torch.Tensor, ...]
    rows: list[int]


class PackedBatch:
    """The layout of one forward pass. Its layers call `attend` in turn."""

    def __init__(self, feeds: list[Feed], device: torch.device, rounds_scores: bool) -> None:
        self.device, self.rounds_scores = device, rounds_scores
        self.sizes = [len(feed.tokens) for feed in feeds]
        self.positions: list[int] = []
        self.new_memory = []
        readers: dict[Block, list[tuple[int, range]]] = defaultdict(list)
        for feed in feeds:
            blocks, start = feed.context.blocks, len(feed.context.tokens)
            end = start + len(feed.tokens)
            rows = range(len(self.positions), len(self.positions) + len(feed.tokens))
            self.positions += range(start, end)
            self.new_memory.append(blocks[-1].between(start, end).unbind())
            for block, limit in zip(blocks, [*(block.start for block in blocks[1:]), end], strict=True):
                readers[block].append((limit, rows))
        self.runs = [
            Stretch(
                a, b, block.between(a, b).unbind(), [row for end, rows in reads if end >= b for row in rows]
            )
            for block, reads in readers.items()
            for a, b in pairwise(sorted({block.start, *(end for end, _ in reads)}))
        ]
        self.rows = torch.tensor([row for run in self.runs for row in run.rows], device=device)
        self.masks: dict[int | None, list[torch.Tensor | None]] = {}
        self.slot = 0
        # On a CPU, attention for a single query is several times faster in float32 than in bfloat16.
        # Runs are converted into one buffer, since a fresh one costs more in page faults than attention does.
        longest = max(self.runs, key=lambda run: run.end - run.start).memory[0]
        dtype = torch.float32 if longest.is_cpu else longest.dtype
        self.scratch = longest.new_empty((2, *longest.shape) if dtype != longest.dtype else (0,), dtype=dtype)

    def attend(
        self,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scale: float,
        window: int | None,
        softcap: float | None,
    ) -> torch.Tensor:
        keys, values = self.slot, self.slot + 1
        self.slot += 2
        for slot, new in ((keys, key), (values, value)):
            torch._foreach_copy_([memory[slot] for memory in self.new_memory], new.split(self.sizes, 2))

        # Query heads that share a key head become extra rows, so keys are never repeated.
        _, heads, tokens, size = key.shape
        group = query.shape[1] // heads
        grouped = query[0].unflatten(0, (heads, group)).permute(2, 1, 0, 3)
        gathered = grouped.contiguous().to(self.scratch.dtype).index_select(0, self.rows)
        sizes = [len(run.rows) * group for run in self.runs]
        queries = gathered.view(1, -1, heads, size).transpose(1, 2).split(sizes, 2)
        if window not in self.masks:
            self.masks[window] = [self._mask(run, window, group) for run in self.runs]
        parts = [
            _attend_in_bfloat16(rows, run.memory[keys], run.memory[values], mask, scale)
            if self._is_rounded(run, group) and softcap is None
            else _attend(rows, *self._read(run.memory[keys], run.memory[values]), mask, scale, softcap)
            for rows, run, mask in zip(queries, self.runs, self.masks[window], strict=True)
        ]
        outputs = torch.cat([output.transpose(1, 2) for output, _ in parts], 1).view(-1, group * heads, size)
        totals = torch.cat([total.transpose(1, 2) for _, total in parts], 1).view(-1, group * heads)
        merged = self._merge(outputs, totals).view(1, tokens, group, heads, size)
        return merged.to(query.dtype).transpose(2, 3).flatten(2, 3)

    def _is_rounded(self, run: Stretch, group: int) -> bool:
        return self.rounds_scores and len(run.rows) * group * (run.end - run.start) >= _WORTH_ROUNDING

    def _read(self, keys: torch.Tensor, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if keys.dtype == self.scratch.dtype:
            return keys, values
        wide_keys, wide_values = self.scratch.narrow(-2, 0, keys.shape[-2]).unbind()
        return wide_keys.copy_(keys), wide_values.copy_(values)

    def _mask(self, run: Stretch, window: int | None, group: int) -> torch.Tensor | None:
        positions = [self.positions[row] for row in run.rows]
        reach = window or max(positions) + 1
        if min(positions) >= run.end - 1 and max(positions) - run.start < reach:
            return None
        distance = torch.tensor(positions).repeat_interleave(group)[:, None] - torch.arange(
            run.start, run.end
        )
        return torch.where((distance >= 0) & (distance < reach), 0.0, HIDDEN).to(self.device)

    def _merge(self, outputs: torch.Tensor, totals: torch.Tensor) -> torch.Tensor:
        zeros = totals.new_zeros(len(self.positions), totals.shape[1])
        index = self.rows[:, None].expand_as(totals)
        peak = zeros.scatter_reduce(0, index, totals, "amax", include_self=False)
        weights = (totals - peak.gather(0, index)).exp_()
        weights /= zeros.scatter_add(0, index, weights).gather(0, index)
        merged = outputs.new_zeros(len(self.positions), *outputs.shape[1:])
        return merged.index_add_(0, self.rows, outputs.mul_(weights[..., None]))


def _attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None,
    scale: float,
    softcap: float | None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Attention over one run and the log-sum-exp of its scores, both in float32."""
    if query.is_cpu and softcap is None:
        return torch._scaled_dot_product_flash_attention_for_cpu(
            query, key, value, attn_mask=mask, scale=scale
        )
    scores = (query @ key.mT).float() * scale
    if softcap is not None:
        scores = (scores / softcap).tanh() * softcap
    if mask is not None:
        scores += mask
    return (scores.softmax(-1).to(value.dtype) @ value).float(), scores.logsumexp(-1)


def _attend_in_bfloat16(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor | None, scale: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """As `_attend`, with scores rounded as in transformers' eager attention. It is twice as fast on a CPU."""
    queries = (query[0] * scale).to(key.dtype, memory_format=torch.contiguous_format)
    output, totals = query.new_empty(query.shape), query.new_empty(query.shape[:-1])
    size = max(_SCORES_AT_ONCE // key.shape[-2], 64)
    for start in range(0, queries.shape[1], size):
        rows = slice(start, start + size)
        hidden = None if mask is None else mask[rows].to(key.dtype)
        for head, own in enumerate(queries[:, rows]):
            scores = own @ key[0, head].T
            weights = (scores if hidden is None else scores.add_(hidden)).softmax(-1)
            output[0, head, rows] = weights @ value[0, head]
            totals[0, head, rows] = scores.amax(-1).float() - weights.amax(-1).float().log()
    return output, totals


def _packed_attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    packed_batch: PackedBatch,
    scaling: float,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    return packed_batch.attend(query, key, value, scaling, sliding_window, softcap), None


AttentionInterface.register(IMPLEMENTATION, _packed_attention)
