"""The bytes that training and sampling take on one device, from a model's configuration alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch

from openclaw_skill.models.local.source import skeleton
from openclaw_skill.training.recipe import Recipe
from openclaw_skill.training.tree import PATHS_PER_TOKEN

HEAD_TILE = 4096, 32_768  # tokens and words that TRL's fused output layer scores at once
RECURRENT_BYTES = 100  # saved for each token and value by transformers' delta rule, as measured
_OPTIMIZER_BYTES = {"sgd": 0, "adafactor": 0, "8bit": 2, "4bit": 1}  # for each weight; Adam keeps 8


@dataclass(frozen=True)
class Shape:
    """Counts of weights, and the configuration of the text model."""

    config: Any
    weights: int
    decoder: int  # what is trained without LoRA: all but a vision tower
    linear_sides: int  # the inputs and outputs of the decoder's linear layers, which size an adapter

    @classmethod
    def of(cls, config: Any) -> Self:
        model = skeleton(config)
        model.tie_weights()
        decoder = model.get_decoder()
        trained = {*decoder.parameters(), *model.get_output_embeddings().parameters()}
        sides = (sum(layer.weight.shape) for layer in decoder.modules() if isinstance(layer, torch.nn.Linear))
        whole, text = (sum(weight.numel() for weight in weights) for weights in (model.parameters(), trained))
        return cls(config.get_text_config(), whole, text, sum(sides))

    @property
    def window(self) -> int | None:
        return getattr(self.config, "max_position_embeddings", None)

    @property
    def embedding(self) -> int:
        return int(self.config.vocab_size * self.config.hidden_size)

    @property
    def layer(self) -> int:
        tables = 1 if self.config.tie_word_embeddings else 2
        return int((self.decoder - tables * self.embedding) // self.config.num_hidden_layers)

    @cached_property
    def recurrent_layers(self) -> int:
        return list(getattr(self.config, "layer_types", None) or ()).count("linear_attention")

    @property
    def attention_widths(self) -> tuple[int, int]:
        """Of a token's queries, and of its keys."""
        config, heads = self.config, self.config.num_attention_heads
        size = getattr(config, "head_dim", None) or config.hidden_size // heads
        return heads * size, (getattr(config, "num_key_value_heads", None) or heads) * size

    @property
    def mlp_width(self) -> int:
        config = self.config
        if experts := getattr(config, "num_experts_per_tok", None):
            return int(experts * (getattr(config, "moe_intermediate_size", None) or config.intermediate_size))
        return getattr(config, "intermediate_size", None) or 4 * config.hidden_size

    @property
    def recurrent_width(self) -> int:
        return getattr(self.config, "linear_num_value_heads", 0) * getattr(
            self.config, "linear_value_head_dim", 0
        )

    def cache(self, tokens: int, sequences: int, itemsize: int) -> int:
        """Keys and values for so many tokens, and recurrent states for so many sequences."""
        attending = self.config.num_hidden_layers - self.recurrent_layers
        state = 4 * self.recurrent_width * getattr(self.config, "linear_key_head_dim", 0)
        keys_and_values = 2 * self.attention_widths[1] * itemsize
        return int(tokens * attending * keys_and_values + sequences * self.recurrent_layers * state)


@dataclass(frozen=True)
class Footprint:
    """`shards` is the number of devices that FSDP spreads weights, gradients and the optimizer over."""

    shape: Shape
    recipe: Recipe
    itemsize: int  # of what is computed: 2 in bfloat16
    shards: int = 1

    @property
    def trained(self) -> int:
        return self.recipe.lora_rank * self.shape.linear_sides or self.shape.decoder

    @property
    def weights(self) -> int:
        lora = self.itemsize * self.shape.weights + 4 * self.trained
        return (lora if self.recipe.lora_rank else 4 * self.shape.weights) // self.shards

    @property
    def gradients(self) -> int:
        return 4 * self.trained // self.shards

    @property
    def optimizer(self) -> int:
        name = self.recipe.trainer_args.get("optim", "")
        each = next((size for sign, size in _OPTIMIZER_BYTES.items() if sign in name), 8)
        return each * self.trained // self.shards

    @property
    def checkpoint(self) -> int:
        """On disk."""
        return (self.gradients + self.optimizer) * self.shards

    def activations(self, tokens: int) -> int:
        """The most that a pass adds: in the output layer, a decoder layer or the embedding."""
        shape, config, is_full = self.shape, self.shape.config, not self.recipe.lora_rank
        layers, recurrent = config.num_hidden_layers, shape.recurrent_layers
        attending, recurring = (tokens * size for size in self._saved_for_each_token)
        casts = self.itemsize * shape.layer if is_full and self.itemsize < 4 else 0
        stream = tokens * config.hidden_size * (4 if is_full else self.itemsize)
        if self.recipe.gradient_checkpointing:
            kept = layers * stream + max(attending, recurring) + casts
        else:
            kept = (layers - recurrent) * attending + recurrent * recurring + layers * casts
        # A table's gradient is made whole before it is added. A tied one waits for the embedding's.
        table = 4 * shape.embedding if is_full else 0
        waiting = table if config.tie_word_embeddings else 0
        tile = min(tokens, HEAD_TILE[0]) * min(config.vocab_size, HEAD_TILE[1]) * (self.itemsize + 8)
        in_layer = 2 * tokens * shape.mlp_width * self.itemsize + 2 * stream + 2 * casts
        # FSDP gathers the tables and two layers, and holds their gradients until it has exchanged them.
        gathered = shape.decoder - (layers - 2) * shape.layer if self.shards > 1 else 0
        gathered *= self.itemsize + (4 if is_full else 0)
        return int(max(kept + table + tile, kept + waiting + in_layer, table + 2 * waiting) + gathered)

    @property
    def _saved_for_each_token(self) -> tuple[int, int]:
        """For the backward pass, by a layer with attention and by a recurrent one. Norms work in float32."""
        shape, size = self.shape, self.itemsize
        hidden, (queries, keys) = shape.config.hidden_size, shape.attention_widths
        common = (4 * shape.mlp_width + 5 * hidden) * size + 12 * hidden
        attention = (queries + keys) * (8 + 2 * size) + 2 * PATHS_PER_TOKEN * keys * size
        return (
            common + attention,
            common + RECURRENT_BYTES * shape.recurrent_width if shape.recurrent_layers else 0,
        )
