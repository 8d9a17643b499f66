"""Models that are published in 16 bits, on this CPU and on one without bfloat16."""

import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from peft import IA3Config, LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from openclaw_skill.models.local import ChatLocal, packing
from tests.models.local.tiny import ARCHITECTURES, logprobs, tiny_model, tiny_tokenizer

HAS_FBGEMM = "fbgemm" in torch.backends.quantized.supported_engines
ADAPTERS = {
    "lora": partial(LoraConfig, target_modules="all-linear", init_lora_weights=False),
    "ia3": partial(IA3Config, target_modules=["v_proj"], feedforward_modules=[], init_ia3_weights=False),
}


@pytest.fixture
def without_bfloat16(monkeypatch):
    monkeypatch.setattr(packing, "has_bfloat16", lambda: False)


def serve(folder):
    chat = ChatLocal(model=str(folder), max_tokens=6, return_token_ids=True)
    return chat.invoke("long " * 100), chat._loaded().engine.runner


def assert_same_logprobs(reply, model, within):
    assert reply.response_metadata["token_logprobs"] == pytest.approx(logprobs(model, reply), abs=within)


@pytest.mark.parametrize("architecture", ["qwen2", "qwen3_moe", "qwen3_5_text"])
def test_packed_bfloat16_weights_give_the_same_logprobs(folder, architecture):
    model = tiny_model(architecture, initializer_range=0.1).bfloat16()
    model.save_pretrained(folder)
    assert_same_logprobs(serve(folder)[0], model, 0.05)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_without_bfloat16_the_logprobs_are_those_of_float32(folder, without_bfloat16, architecture):
    tiny_model(architecture, initializer_range=0.1).bfloat16().save_pretrained(folder)
    reply, runner = serve(folder)
    exact = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    assert runner.model.dtype == torch.float32
    assert_same_logprobs(reply, exact, 1e-3)  # Gemma rounds its embeddings' scale when it is loaded


@pytest.mark.skipif(not HAS_FBGEMM, reason="FBGEMM needs an x86 CPU")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_float32_arithmetic_keeps_the_linear_weights_in_16_bits(folder, monkeypatch, dtype):
    monkeypatch.setattr(packing, "has_bfloat16", lambda: dtype == torch.float16)
    tiny_model().to(dtype).save_pretrained(folder)
    served = serve(folder)[1].model
    assert served.dtype == torch.float32
    assert not any(isinstance(module, torch.nn.Linear) for module in served.modules())


@pytest.mark.parametrize("cpu", ["this", "without bfloat16"])
@pytest.mark.parametrize("kind", ADAPTERS)
def test_an_adapter_works_on_a_packed_base(folder, request, kind, cpu):
    if cpu != "this":
        request.getfixturevalue("without_bfloat16")
    tiny_model(initializer_range=0.05).bfloat16().save_pretrained(folder)
    base = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    adapter = get_peft_model(base, ADAPTERS[kind]())
    for part in adapter, tiny_tokenizer():
        part.save_pretrained(folder / "adapter")
    reply, _ = serve(folder / "adapter")
    assert_same_logprobs(reply, adapter, 0.05)
    with adapter.disable_adapter():
        assert reply.response_metadata["token_logprobs"] != pytest.approx(logprobs(adapter, reply), abs=0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_packed_weights_are_held_once_and_their_cache_in_the_models_type(folder):
    tiny_model("qwen2", tie_word_embeddings=True).bfloat16().save_pretrained(folder)
    _, runner = serve(folder)
    assert str(folder) not in Path("/proc/self/maps").read_text()
    assert runner.new_context().blocks[0].memory.dtype == runner.model.dtype
