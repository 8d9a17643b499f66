"""The two kinds of layer that mix tokens, over a tree: each token sees its ancestors and nothing else."""

from collections import defaultdict
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right
from torch.nn.utils.rnn import pad_sequence

from openclaw_skill.training.tree import PrefixTree

CHUNK = 64  # the delta rule pads to a multiple of this anyway


class Segment(NamedTuple):
    """A stretch with no fork inside. It starts from the state that its parent ends with."""

    start: int
    end: int
    parent_end: int

    @property
    def size(self) -> int:
        return self.end - self.start


class TreeShape:
    """A tree's shape, worked out once for all layers."""

    def __init__(self, tree: PrefixTree, device: torch.device) -> None:
        chains = tree.chains
        self.sizes = [chain.end - chain.start for chain in chains]
        paths = [[*chain.before, *range(chain.start, chain.end)] for chain in chains]
        self.path_sizes = [len(path) for path in paths]
        self.paths = torch.tensor([token for path in paths for token in path], device=device)
        self.masks = [_causal(*sizes, device) for sizes in zip(self.sizes, self.path_sizes, strict=True)]
        parent_end = {chain.start: chain.before[-1] + 1 if chain.before else 0 for chain in chains}
        cuts = sorted({*parent_end, *parent_end.values(), len(tree.tokens)})
        self.segments = [Segment(start, end, parent_end.get(start, start)) for start, end in pairwise(cuts)]
        # Segments of one depth do not depend on each other, so those of a like length run as one batch.
        depth, batches = {0: 0}, defaultdict(list)
        for segment in self.segments:
            depth[segment.end] = depth[segment.parent_end] + 1
            batches[depth[segment.end], ((segment.size - 1) // CHUNK).bit_length()].append(segment)
        self.batches = [batches[key] for key in sorted(batches)]


def _causal(queries: int, keys: int, device: torch.device) -> dict[str, Any]:
    if queries == keys:
        return {"is_causal": True}
    if device.type == "cpu":  # torch would write this mask out again in every call
        return {"attn_mask": torch.full((queries, keys), -torch.inf).triu_(keys - queries + 1)}
    bias = causal_lower_right(1, 1)  # at its real size it reserves 8 bytes for each pair, and never uses them
    bias.seq_len_q, bias.seq_len_kv = queries, keys
    return {"attn_mask": bias}


def tree_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, layout: TreeShape, **options: Any
) -> tuple[Tensor, None]:
    """Each chain attends to its own path, so there is no tree-sized mask and GPUs keep their flash kernel."""
    queries = query.to(value.dtype).split(layout.sizes, 2)
    if query.is_cpu:  # whose kernel gives each key head one thread in the backward pass
        key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    keys, values = (
        states.to(value.dtype).index_select(2, layout.paths).split(layout.path_sizes, 2)
        for states in (key, value)
    )
    settings = {"dropout_p": options["dropout"], "scale": options["scaling"], "enable_gqa": True}
    outputs = [
        functional.scaled_dot_product_attention(q, k, v, **causal, **settings).transpose(1, 2)
        for q, k, v, causal in zip(queries, keys, values, layout.masks, strict=True)
    ]
    return torch.cat(outputs, 1), None


def tree_delta_net(layer: Any, hidden_states: Tensor, *, layout: TreeShape, **_: Any) -> Tensor:
    """Qwen3.5's linear attention, which no mask can steer: both of its states are handed down the tree."""
    from transformers.models.qwen3_5.modeling_qwen3_5 import torch_chunk_gated_delta_rule as delta_rule

    tokens, sizes = hidden_states[0], [segment.size for segment in layout.segments]
    rates = functional.softplus(layer.in_proj_a(tokens).float() + layer.dt_bias)
    inputs, decay, beta = (
        dict(zip(layout.segments, values.split(sizes), strict=True))
        for values in (
            layer.in_proj_qkv(tokens),
            -layer.A_log.float().exp() * rates,
            layer.in_proj_b(tokens).sigmoid(),
        )
    )
    memory = layer.conv_kernel_size - 1
    last_inputs = {0: inputs[layout.segments[0]].new_zeros(memory, layer.conv_dim)}
    recurrent = {0: rates.new_zeros(layer.num_v_heads, layer.head_k_dim, layer.head_v_dim)}
    outputs = {}
    for batch in layout.batches:
        windows = [torch.cat([last_inputs[segment.parent_end], inputs[segment]]) for segment in batch]
        # Padding has no decay and a beta of zero, so it leaves the state as it is.
        results, states = delta_rule(
            *_convolved(layer, pad_sequence(windows, batch_first=True)),
            g=pad_sequence([decay[segment] for segment in batch], batch_first=True),
            beta=pad_sequence([beta[segment] for segment in batch], batch_first=True),
            initial_state=torch.stack([recurrent[segment.parent_end] for segment in batch]),
            output_final_state=True,
            use_qk_l2norm_in_kernel=True,
        )
        for segment, window, result, state in zip(batch, windows, results, states, strict=True):
            last_inputs[segment.end], recurrent[segment.end] = window[-memory:], state
            outputs[segment] = result[: segment.size]
    mixed = torch.cat([outputs[segment] for segment in layout.segments]).reshape(-1, layer.head_v_dim)
    normed = layer.norm(mixed, layer.in_proj_z(tokens).reshape(-1, layer.head_v_dim))
    return layer.out_proj(normed.reshape(1, -1, layer.value_dim))


def _convolved(layer: Any, window: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Segments' queries, keys and values, from their inputs and the few before them."""
    from transformers.activations import ACT2FN

    mixed = functional.conv1d(window.mT, layer.conv1d.weight, layer.conv1d.bias, groups=layer.conv_dim)
    query, key, value = ACT2FN[layer.activation](mixed.mT.contiguous()).split(
        [layer.key_dim] * 2 + [layer.value_dim], -1
    )
    repeats = layer.num_v_heads // layer.num_k_heads
    query, key = (x.unflatten(-1, (-1, layer.head_k_dim)).repeat_interleave(repeats, 2) for x in (query, key))
    return query, key, value.unflatten(-1, (-1, layer.head_v_dim))
