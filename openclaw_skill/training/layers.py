"""The two kinds of layer that mix tokens, over a tree: each token sees its ancestors and nothing else."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right

from openclaw_skill.training.tree import Tree


class Layout:
    """A tree's shape, worked out once for all layers."""

    def __init__(self, tree: Tree, device: torch.device) -> None:
        chains = tree.chains
        self.sizes = [chain.end - chain.start for chain in chains]
        paths = [[*chain.before, *range(chain.start, chain.end)] for chain in chains]
        self.path_sizes = [len(path) for path in paths]
        self.paths = torch.tensor([token for path in paths for token in path], device=device)
        self.masks = list(map(causal_lower_right, self.sizes, self.path_sizes))
        # A segment is a stretch with no fork inside. It starts from the state at the end of its parent.
        parent_end = {chain.start: chain.before[-1] + 1 if chain.before else 0 for chain in chains}
        cuts = sorted({*parent_end, *parent_end.values(), len(tree.tokens)})
        self.segments = [(start, end, parent_end.get(start, start)) for start, end in pairwise(cuts)]


def tree_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, layout: Layout, **options: Any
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
        functional.scaled_dot_product_attention(q, k, v, attn_mask=causal, **settings).transpose(1, 2)
        for q, k, v, causal in zip(queries, keys, values, layout.masks, strict=True)
    ]
    return torch.cat(outputs, 1), None


def tree_delta_net(layer: Any, hidden_states: Tensor, *, layout: Layout, **_: Any) -> Tensor:
    """Qwen3.5's linear attention, which no mask can steer: both of its states are handed down the tree."""
    from transformers.models.qwen3_5.modeling_qwen3_5 import torch_chunk_gated_delta_rule as delta_rule

    mixed = layer.in_proj_qkv(hidden_states)
    beta = layer.in_proj_b(hidden_states).sigmoid()
    decay = -layer.A_log.float().exp() * functional.softplus(
        layer.in_proj_a(hidden_states).float() + layer.dt_bias
    )
    memory = layer.conv_kernel_size - 1
    states: dict[int, tuple[Tensor, Tensor | None]] = {0: (mixed.new_zeros(1, memory, layer.conv_dim), None)}
    sizes = [end - start for start, end, _ in layout.segments]
    outputs = []
    for (_start, end, parent), inputs, segment_decay, segment_beta in zip(
        layout.segments, mixed.split(sizes, 1), decay.split(sizes, 1), beta.split(sizes, 1), strict=True
    ):
        last_inputs, recurrent = states[parent]
        window = torch.cat([last_inputs, inputs], 1)
        output, recurrent = delta_rule(
            *_convolved(layer, window),
            g=segment_decay,
            beta=segment_beta,
            initial_state=recurrent,
            output_final_state=True,
            use_qk_l2norm_in_kernel=True,
        )
        states[end] = window[:, -memory:], recurrent
        outputs.append(output)
    gate = layer.in_proj_z(hidden_states).reshape(-1, layer.head_v_dim)
    normed = layer.norm(torch.cat(outputs, 1).reshape(-1, layer.head_v_dim), gate)
    return layer.out_proj(normed.reshape(1, -1, layer.value_dim))


def _convolved(layer: Any, window: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A segment's queries, keys and values, from its inputs and the few before them."""
    from transformers.activations import ACT2FN

    mixed = functional.conv1d(window.mT, layer.conv1d.weight, layer.conv1d.bias, groups=layer.conv_dim)
    query, key, value = ACT2FN[layer.activation](mixed).mT.split([layer.key_dim] * 2 + [layer.value_dim], -1)
    repeats = layer.num_v_heads // layer.num_k_heads
    query, key = (x.unflatten(-1, (-1, layer.head_k_dim)).repeat_interleave(repeats, 2) for x in (query, key))
    return query, key, value.unflatten(-1, (-1, layer.head_v_dim))
