"""One step of a model over a batch of contexts, through the library's own forward pass."""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from transformers import DynamicCache

from openclaw_skill.models.local.attention import IMPLEMENTATION, PackedBatch
from openclaw_skill.models.local.context import Block, Context, Feed

# Each of these is tested against `generate`. A packed batch would be silently wrong for an
# architecture that mixes tokens in some other way, so the rest run a sequence at a time.
PACKED_ARCHITECTURES = (
    *("llama", "smollm3", "mistral", "mixtral", "phi3", "olmo2", "granite", "gemma2", "gemma3_text"),
    *("qwen2", "qwen3", "qwen3_moe", "qwen3_5", "qwen3_5_text", "qwen3_5_moe_text"),
)


def can_pack(config: Any) -> bool:
    if config.model_type not in PACKED_ARCHITECTURES:
        return False
    # These scale positions by the longest sequence in the batch, which would tie a reply to its batch mates.
    return config.get_text_config().rope_parameters.get("rope_type") not in ("dynamic", "longrope")


@contextmanager
def replaced(target: object, name: str, value: object) -> Iterator[None]:
    before = getattr(target, name)
    setattr(target, name, value)
    try:
        yield
    finally:
        setattr(target, name, before)


class Runner:
    """Runs any architecture: a forward pass for each context, on the library's cache.

    The model is left as it was found after every step, because a trainer may own it.
    """

    stateful = True
    token_bytes = 0

    def __init__(self, model: Any) -> None:
        self.model = model
        self.modules = list(model.modules())

    def new_context(self) -> Context:
        return Context()

    def run(self, feeds: list[Feed]) -> list[torch.Tensor]:
        """Read each feed into its context, and return the logits that it asked for."""
        training = [module for module in self.modules if module.training]
        try:
            for module in training:
                module.training = False
            logits = self._forward(feeds)
        finally:
            for module in training:
                module.training = True
        for feed in feeds:
            feed.context.tokens += feed.tokens
        return [rows.float().cpu() for rows in logits]

    def _row(self, values: list[int]) -> torch.Tensor:
        return torch.tensor([values], dtype=torch.long, device=self.model.device)

    def _forward(self, feeds: list[Feed]) -> list[torch.Tensor]:
        base = self.model.get_base_model() if hasattr(self.model, "get_base_model") else self.model
        parameters = inspect.signature(type(base).forward).parameters
        cache = next(name for name in ("cache", "cache_params", "past_key_values") if name in parameters)
        logits = []
        for feed in feeds:
            state = {cache: feed.context.state}
            output = self.model(input_ids=self._row(feed.tokens), use_cache=True, logits_to_keep=1, **state)
            feed.context.state = output[cache]
            logits.append(output.logits[0, -1:][: feed.logits])
        return logits


class PackedRunner(Runner):
    """Runs all contexts in one forward pass. Only linear-attention layers take them one at a time."""

    def __init__(self, model: Any, *, rounds_scores: bool = False) -> None:
        super().__init__(model)
        self.rounds_scores = rounds_scores and model.dtype == torch.bfloat16
        self.config = config = model.config.get_text_config()
        self.recurrent = [module.linear_attn for module in self.modules if hasattr(module, "linear_attn")]
        self.stateful = bool(self.recurrent)
        layers = config.num_hidden_layers - len(self.recurrent)
        size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        self.shape = (2 * layers, 1, config.num_key_value_heads, 0, size)
        self.token_bytes = 2 * layers * config.num_key_value_heads * size * model.dtype.itemsize

    def new_context(self) -> Context:
        block = Block(0, torch.empty(self.shape, dtype=self.model.dtype, device=self.model.device))
        return Context([], [block], DynamicCache(config=self.config) if self.stateful else None)

    def _forward(self, feeds: list[Feed]) -> list[torch.Tensor]:
        batch = PackedBatch(feeds, self.model.device, self.rounds_scores)
        ends = zip(feeds, accumulate(batch.sizes), strict=True)
        wanted = [row for feed, end in ends for row in range(end - feed.logits, end)]
        with ExitStack() as changes:
            changes.enter_context(replaced(self.config, "_attn_implementation", IMPLEMENTATION))
            for layer in self.recurrent:
                changes.enter_context(
                    replaced(layer, "forward", partial(_each_context, layer.forward, feeds))
                )
            output = self.model(
                input_ids=self._row([token for feed in feeds for token in feed.tokens]),
                position_ids=self._row(batch.positions),
                logits_to_keep=self._row(wanted)[0],
                use_cache=False,
                packed_batch=batch,
            )
        return list(output.logits[0].split([feed.logits for feed in feeds]))


def _each_context(forward: Any, feeds: list[Feed], hidden_states: torch.Tensor, **_: Any) -> torch.Tensor:
    pieces = hidden_states.split([len(feed.tokens) for feed in feeds], 1)
    return torch.cat(
        [forward(piece, feed.context.state) for piece, feed in zip(pieces, feeds, strict=True)], 1
    )
