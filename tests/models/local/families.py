"""Each family's real chat template: on its own tokenizer where that downloads, else on the tiny one."""

from copy import deepcopy
from functools import cache

import pytest
from transformers import AutoTokenizer

from tests.models.local.tiny import published_template, tiny_tokenizer

ON_THE_HUB = {"granite": "ibm-granite/granite-3.3-2b-instruct", "smollm3": "HuggingFaceTB/SmolLM3-3B"}
MISTRAL = ["</s>", "[INST]", "[/INST]", "[TOOL_CALLS]", "[TOOL_RESULTS]", "[ARGS]", "[THINK]", "[/THINK]"]
LLAMA = ["<|eot_id|>", "<|eom_id|>", "<|python_tag|>", "<|start_header_id|>", "<|end_header_id|>"]
CONTROL_TOKENS = {  # the first ends a turn
    "llama3_1": LLAMA,
    "llama3_2": LLAMA,
    "mistral_7b_v0_3": MISTRAL,
    "mistral_nemo": MISTRAL,
    "mistral_medium_3_5": MISTRAL,
    "gptoss": ["<|return|>", "<|call|>", "<|start|>", "<|end|>", "<|channel|>", "<|message|>"],
    "glm4moe": ["<|user|>", "<|observation|>", "<|assistant|>", "<|system|>"],
}
OTHER_ENDS = {
    "llama3_1": ["<|eom_id|>"],
    "llama3_2": ["<|eom_id|>"],
    "gptoss": ["<|call|>"],
    "glm4moe": ["<|observation|>"],
}
FAMILIES = [*ON_THE_HUB, *(name for name in CONTROL_TOKENS if name != "glm4moe")]


@cache
def _downloaded(name):
    try:
        return AutoTokenizer.from_pretrained(name)
    except OSError:
        pytest.skip(f"the tokenizer of {name} does not download")


def family_tokenizer(family):
    if family in ON_THE_HUB:
        return deepcopy(_downloaded(ON_THE_HUB[family]))
    tokenizer, tokens = tiny_tokenizer(published_template(family)), CONTROL_TOKENS[family]
    tokenizer.add_special_tokens({"eos_token": tokens[0], "additional_special_tokens": tokens[1:]})
    return tokenizer
