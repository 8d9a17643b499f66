"""The four backbones' configurations, and the peak memory of an update, counted tensor by tensor."""

import weakref
from contextlib import nullcontext
from unittest.mock import patch

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoConfig
from trl.trainer.utils import add_fused_lm_head

from openclaw_skill.models.local.source import locate, skeleton
from openclaw_skill.training import SFTRecipe, plan_training
from openclaw_skill.training.forward import token_logprobs, tree_layers
from openclaw_skill.training.rows import Action, TokenRow
from openclaw_skill.training.sft import SkillSFTTrainer
from openclaw_skill.training.tree import pack
from openclaw_skill.training.weights import load, trainable
from tests.models.local.tiny import tiny_tokenizer

QWEN3 = {"num_hidden_layers": 36, "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
QWEN3 |= {"vocab_size": 151_936, "max_position_embeddings": 40_960}
QWEN35 = {"num_hidden_layers": 32, "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256}
QWEN35 |= {"vocab_size": 248_320, "max_position_embeddings": 262_144, "linear_num_value_heads": 32}
BACKBONES = {  # width, MLP width, tied tables, and a vision tower's depth, width and MLP width
    "Qwen3-4B": (2560, 9728, True, None),
    "Qwen3-8B": (4096, 12_288, False, None),
    "Qwen3.5-4B": (2560, 9216, True, (24, 1024, 4096)),
    "Qwen3.5-9B": (4096, 12_288, False, (27, 1152, 4304)),
}


def backbone(name, **changes):
    width, mlp, tied, tower = BACKBONES[name]
    text = {"hidden_size": width, "intermediate_size": mlp, "tie_word_embeddings": tied, **changes}
    if not tower:
        return AutoConfig.for_model("qwen3", **QWEN3 | text, architectures=["Qwen3ForCausalLM"])
    vision = dict(
        zip(("depth", "hidden_size", "intermediate_size"), tower, strict=True), out_hidden_size=width
    )
    whole = {"architectures": ["Qwen3_5ForConditionalGeneration"], "tie_word_embeddings": tied}
    return AutoConfig.for_model("qwen3_5", text_config=QWEN35 | text, vision_config=vision, **whole)


class Peak(TorchDispatchMode):
    """Counts the storages that are alive. With `fake`, only indexes and masks are really computed."""

    def __init__(self, fake=None):
        super().__init__()
        self.fake, self.alive, self.now, self.bytes = fake, set(), 0, 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        with self.fake if self.fake and _has_floats(operation, arguments, options) else nullcontext():
            result = operation(*arguments, **options)
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.device.type != "meta":
                self.count(tensor.untyped_storage())
        return result

    def count(self, storage):
        if id(storage) not in self.alive:
            self.alive.add(id(storage))
            self.now += storage.nbytes()
            self.bytes = max(self.bytes, self.now)
            weakref.finalize(storage, self._free, id(storage), storage.nbytes())

    def _free(self, name, size):
        self.alive.discard(name)
        self.now -= size


def _has_floats(operation, arguments, options):
    tensors = [one for one in tree_leaves((arguments, options)) if isinstance(one, torch.Tensor)]
    kind = options.get("dtype") or (torch.long if tensors or "arange" in str(operation) else torch.float32)
    return kind.is_floating_point or any(isinstance(x, FakeTensor) or x.is_floating_point() for x in tensors)


def group(tokens, rollouts=12):
    """Rollouts that share a history of half the pass, and are trained on half of the rest."""
    history, own = [1] * (tokens // 2), tokens // 2 // rollouts
    actions = [Action(len(history) + own // 2, len(history) + own)]
    return [TokenRow(history + [2 + number] * own, actions) for number in range(rollouts)]


def two_passes(tokens):
    """Two groups that share no prefix with each other."""
    return [[TokenRow([start, *row.tokens[1:]], row.actions) for row in group(tokens)] for start in (1, 2)]


def fake_peak(config, recipe, tokens):
    """Of a pass in bfloat16 that adds to earlier passes' gradients, beside Adam's state."""
    model = skeleton(config).to(torch.bfloat16 if recipe.lora_rank else torch.float32)
    with torch.device("meta"):
        model = trainable(model, recipe).train()
    peak, made = Peak(FakeTensorMode(allow_non_fake_inputs=True)), {}
    with peak:
        for module in model.modules():
            for name, weight in module.named_parameters(recurse=False):
                blank = made.get(weight)
                if blank is None:
                    blank = torch.nn.Parameter(
                        torch.empty(weight.shape, dtype=weight.dtype), weight.requires_grad
                    )
                setattr(module, name, made.setdefault(weight, blank))
            for name, buffer in module.named_buffers(recurse=False):
                setattr(module, name, torch.empty(buffer.shape))
        add_fused_lm_head(model.get_base_model() if recipe.lora_rank else model)
        if recipe.gradient_checkpointing:
            model.activation_checkpointing_enable()
        moments = []
        for weight in (weight for weight in model.parameters() if weight.requires_grad):
            weight.grad = torch.empty_like(weight)
            moments += torch.empty_like(weight), torch.empty_like(weight)
        tree = pack(group(tokens), 2 * tokens)[0][0]
        # As on a GPU, whose attention kernel needs no copy of the keys for each head.
        with tree_layers(model), patch.object(FakeTensor, "is_cpu", False, create=True):
            with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
                logprobs = token_logprobs(model, model, tree, torch.device("cpu"))
            logprobs.sum().backward()
    return peak.bytes


def real_peak(folder, out, tokens, **settings):
    """Of the SFT trainer itself, over updates of two passes each. Returns the plan too."""
    rows = two_passes(tokens)
    settings |= {"max_steps": 2, "batch_size": 2, "pass_tokens": tokens, "max_length": tokens}
    settings |= {"validate_every": 0, "final_test": False, "trainer_args": {"save_strategy": "no"}}
    recipe, peak = SFTRecipe(**settings), Peak()
    trainer = SkillSFTTrainer(load(locate(str(folder)), recipe), tiny_tokenizer(), rows, recipe, out)
    for weight in trainer.model.parameters():
        peak.count(weight.untyped_storage())
    with peak:
        trainer.train()
    return peak.bytes, plan_training("sft", folder, **settings)
