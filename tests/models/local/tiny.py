"""Tiny random models of real architectures, on a byte-level tokenizer."""

from importlib.util import find_spec
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedTokenizerFast,
)

CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
WINDOW = {"sliding_window": 24}
MIXED = {**WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
HYBRID = {
    "layer_types": ["linear_attention", "full_attention"],
    "head_dim": 32,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
ARCHITECTURES = {
    "llama": {},
    "smollm3": {"no_rope_layers": [1, 0]},
    "mistral": WINDOW,
    "mixtral": {**WINDOW, "num_local_experts": 4},
    "phi3": WINDOW,
    "olmo2": {},
    "granite": {"attention_multiplier": 0.2, "logits_scaling": 2.0},
    "gemma2": {**MIXED, "head_dim": 8, "attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 4},
    "gemma3_text": {**MIXED, "head_dim": 8},
    "qwen2": {**MIXED, "use_sliding_window": True},
    "qwen3": {**MIXED, "use_sliding_window": True, "head_dim": 16},
    "qwen3_moe": EXPERTS,
    "qwen3_5": HYBRID,  # as it is published, beside a vision tower
    "qwen3_5_text": HYBRID,
    "qwen3_5_moe_text": {**HYBRID, **EXPERTS, "shared_expert_intermediate_size": 16},
    # These run a sequence at a time.
    "gpt2": {},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "gpt_oss": {**MIXED, "head_dim": 8, "num_local_experts": 4, "num_experts_per_tok": 2},
}


def published_template(name):
    """A real model's chat template, from the copies that TRL ships."""
    return (Path(find_spec("trl").origin).parent / "chat_templates" / f"{name}.jinja").read_text()


def tiny_tokenizer(template=CHATML):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({character: i for i, character in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<|im_start|>", eos_token="<|im_end|>", chat_template=template
    )


def tiny_model(architecture="llama", seed=0, **changes):
    settings = {
        "vocab_size": 264,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 4096,
        "initializer_range": 0.3,  # large, so that a reply depends on all of its prompt
        "tie_word_embeddings": False,
        "bos_token_id": 256,
        "eos_token_id": 257,
        "pad_token_id": 257,
    }
    torch.manual_seed(seed)
    settings, kind = settings | ARCHITECTURES[architecture] | changes, AutoModelForCausalLM
    if architecture == "qwen3_5":
        settings, kind = {"text_config": settings, "vision_config": VISION}, AutoModelForImageTextToText
    config = AutoConfig.for_model(architecture, **settings)
    return kind.from_config(config, attn_implementation="eager").eval()


def generated(model, reply):
    """What the library's own greedy loop writes after the same prompt."""
    prompt, tokens = reply.response_metadata["prompt_token_ids"], reply.response_metadata["token_ids"]
    row = torch.tensor([prompt])
    output = model.generate(
        row, attention_mask=torch.ones_like(row), max_new_tokens=len(tokens), do_sample=False
    )
    return output[0, len(prompt) :].tolist()


def logprobs(model, reply, temperature=1.0):
    """The reply's token logprobs from one plain forward pass."""
    prompt, tokens = reply.response_metadata["prompt_token_ids"], reply.response_metadata["token_ids"]
    with torch.no_grad():
        logits = model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1].float()
    return (logits / temperature).log_softmax(-1)[range(len(tokens)), tokens].tolist()
