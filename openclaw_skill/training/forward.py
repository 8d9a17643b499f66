"""The log-probabilities of a tree's trained tokens, through the model's own forward pass."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.distributed.fsdp import FSDPModule
from transformers import AttentionInterface

from openclaw_skill.models.local.runner import replaced
from openclaw_skill.training.layers import TreeShape, tree_attention, tree_delta_net
from openclaw_skill.training.tree import PrefixTree

IMPLEMENTATION = "openclaw_skill_tree"
AttentionInterface.register(IMPLEMENTATION, tree_attention)

# Each is tested against plain rows. A tree would be silently wrong for one that mixes tokens otherwise.
TREE_ARCHITECTURES = ("llama", "qwen2", "qwen3", "qwen3_5_text")


def reads_trees(config: Any) -> bool:
    config = config.get_text_config()
    return (
        config.model_type in TREE_ARCHITECTURES
        and "sliding_attention" not in (getattr(config, "layer_types", None) or ())
        # These scale positions by the longest row of a pass.
        and config.rope_parameters.get("rope_type") not in ("dynamic", "longrope")
    )


@contextmanager
def tree_layers(model: Any) -> Iterator[None]:
    """Keep this open through the backward pass too, where gradient checkpointing runs the layers again."""
    with ExitStack() as changes:
        if reads_trees(model.config):
            config = model.config.get_text_config()
            changes.enter_context(replaced(config, "_attn_implementation", IMPLEMENTATION))
            for layer in model.modules():
                if type(layer).__name__ == "Qwen3_5GatedDeltaNet":
                    changes.enter_context(replaced(layer, "forward", partial(tree_delta_net, layer)))
        yield


def token_logprobs(wrapped: Any, model: Any, tree: PrefixTree, device: torch.device) -> Tensor:
    """One value for each of `tree.targets`. `wrapped` is `model` inside DDP, or `model` itself.

    The model must have TRL's fused head, which never builds the logits. It is given only the positions
    that predict a trained token, and a token that several rollouts agree on only once.
    """
    pairs = list(zip(tree.predicted_at, tree.targets, strict=True))
    distinct = {pair: number for number, pair in enumerate(dict.fromkeys(pairs))}
    predicted_at, targets = torch.tensor(list(distinct), device=device).unbind(1)

    def keep_trained(forward: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
        output = forward(*inputs, **options)
        output.last_hidden_state = output.last_hidden_state.index_select(1, predicted_at)
        # The fused head never calls this layer. Left sharded, its gradient would not be summed over GPUs.
        if isinstance(head := model.get_output_embeddings(), FSDPModule):
            head.unshard()
        return output

    language_model = model.get_base_model() if hasattr(model, "get_base_model") else model
    with ExitStack() as changes:
        # Not a hook: once vLLM has run an architecture, its class calls `forward` and skips those.
        body = language_model.base_model
        changes.enter_context(replaced(body, "forward", partial(keep_trained, body.forward)))
        if reads_trees(model.config):
            # Only trained positions are read from the last layer. Its backward pass comes first, so
            # checkpointing it would save next to no memory.
            last = language_model.get_decoder().layers[-1]
            shorter = partial(_only_at, predicted_at.unique(), last.mlp.forward)
            changes.enter_context(replaced(last.mlp, "forward", shorter))
            changes.enter_context(replaced(last, "gradient_checkpointing", False))
        output = wrapped(
            input_ids=torch.tensor([tree.tokens], device=device),
            position_ids=torch.tensor([tree.positions], device=device),
            shift_labels=targets.contiguous()[None],
            fused_lm_head=True,
            **({"layout": TreeShape(tree, device)} if reads_trees(model.config) else {}),
        )
    return output.log_probs[0, torch.tensor([distinct[pair] for pair in pairs], device=device)]


def _only_at(positions: Tensor, mlp: Callable[[Tensor], Tensor], states: Tensor) -> Tensor:
    output = mlp(states.index_select(1, positions))
    return output.new_zeros(states.shape).index_copy_(1, positions, output)
