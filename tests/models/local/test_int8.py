"""The embedded engine in 8 bits."""

import asyncio

import pytest
import torch

from openclaw_skill.errors import InputError
from openclaw_skill.models.local import ChatLocal, attention, loading, packing
from openclaw_skill.models.local.hardware import has_vnni
from openclaw_skill.models.local.int8 import Int8Linear
from openclaw_skill.models.spec import model_identity
from tests.models.local.tiny import logprobs, tiny_model

needs_vnni = pytest.mark.skipif(not has_vnni(), reason="8-bit arithmetic needs an x86 CPU with VNNI")


@needs_vnni
@pytest.mark.parametrize("width", [48, 192, 7])
def test_a_layer_is_within_two_percent_and_a_token_does_not_depend_on_the_others(width):
    torch.manual_seed(width)
    exact, tokens = torch.nn.Linear(width, 40), torch.randn(1, 5, width)
    tokens[0, 0], tokens[0, 1] = 0, 1000 * tokens[0, 1]
    layer = Int8Linear(exact)
    with torch.no_grad():
        wanted, found = exact(tokens), layer(tokens)
    assert ((found - wanted).norm(dim=-1) < 0.02 * wanted.norm(dim=-1)).all()
    assert torch.allclose(layer(tokens[:, 3:4]), found[:, 3:4], atol=0.01)


@needs_vnni
def test_one_huge_channel_does_not_round_the_others_away():
    torch.manual_seed(0)
    exact, tokens = torch.nn.Linear(256, 64, bias=False).requires_grad_(False), torch.randn(8, 256)
    tokens[:, 0], exact.weight[:, 0] = 100, 0
    assert (Int8Linear(exact)(tokens) - exact(tokens)).norm() < 0.1 * exact(tokens).norm()


@needs_vnni
@pytest.mark.parametrize("in_bfloat16", [True, False])
@pytest.mark.parametrize("architecture", ["granite", "qwen2", "gemma2"])
async def test_requests_with_a_shared_prefix_keep_their_logprobs(
    folder, monkeypatch, architecture, in_bfloat16
):
    monkeypatch.setattr(attention, "_WORTH_ROUNDING", 64)
    monkeypatch.setattr(packing, "has_bfloat16", lambda: in_bfloat16)
    model = tiny_model(architecture, initializer_range=0.1).bfloat16()
    model.save_pretrained(folder)
    chat = ChatLocal(model=str(folder), engine="int8", max_tokens=6, return_token_ids=True)
    for reply in await asyncio.gather(*(chat.ainvoke("long " * 100 + end) for end in ("one", "two", "six"))):
        assert reply.response_metadata["token_logprobs"] == pytest.approx(logprobs(model, reply), abs=0.1)
    assert any(isinstance(module, Int8Linear) for module in chat._loaded().engine.runner.model.modules())


def test_rounded_attention_gives_the_same_output_and_log_sum_exp():
    torch.manual_seed(0)
    query, key, value = (torch.randn(1, 2, length, 16).bfloat16() for length in (150, 5000, 5000))
    mask = torch.where(torch.rand(150, 5000) < 0.5, 0.0, attention.HIDDEN)
    wanted = attention._attend(query.float(), key.float(), value.float(), mask, 0.25, None)
    found = attention._attend_in_bfloat16(query.float(), key, value, mask, 0.25)
    assert all(torch.allclose(one, other, atol=0.03) for one, other in zip(found, wanted, strict=True))


def test_its_replies_are_stored_apart(folder):
    identities = {model_identity(ChatLocal(model=str(folder), engine=one)) for one in ("embedded", "int8")}
    assert len(identities) == 2


def test_what_it_would_compute_wrongly_is_refused(folder, monkeypatch):
    chat = ChatLocal(model=str(folder), engine="int8")
    monkeypatch.setattr(loading, "has_vnni", lambda: False)
    with pytest.raises(InputError, match="VNNI"):
        chat.load()
    monkeypatch.setattr(loading, "has_vnni", lambda: True)
    monkeypatch.setattr(loading, "can_pack", lambda config: False)
    with pytest.raises(InputError, match="untested kind"):
        chat.load()
