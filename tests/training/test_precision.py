"""Training uses bfloat16 only where the hardware has it."""

import pytest
import torch
from torch.nn.modules.module import register_module_forward_hook

from openclaw_skill.models.local import hardware
from openclaw_skill.training import train_csrl, train_sft
from openclaw_skill.training.sft import SkillSFTTrainer
from tests.training.demonstrations import EXAMPLES, QUICK, arbitrary, rewarded_by
from tests.training.groups import interrupted


@pytest.fixture
def computed():
    """The types that linear layers have returned, in the trainer and in its sampler."""
    types = set()

    def note(module, _, output):
        if isinstance(module, torch.nn.Linear):
            types.add(output.dtype)

    with register_module_forward_hook(note):
        yield types


@pytest.mark.parametrize("lora_rank", [0, 4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_csrl_computes_in_the_hardwares_type(searched, base, out, monkeypatch, computed, dtype, lora_rank):
    monkeypatch.setattr(hardware, "has_bfloat16", lambda: dtype == torch.bfloat16)
    settings = {name: value for name, value in QUICK.items() if name != "bf16"}
    tasks = rewarded_by(arbitrary)
    result = train_csrl(searched, base, out=out, tasks=tasks, max_steps=1, lora_rank=lora_rank, **settings)
    assert result.history[0]["grad_norm"] > 0
    assert computed == {dtype}


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_a_job_resumes_on_a_machine_without_bfloat16(base, out, monkeypatch, computed, capsys, lora_rank):
    settings = {"batch_size": 3, "lora_rank": lora_rank, "trainer_args": {"save_steps": 1}}
    monkeypatch.setattr(hardware, "has_bfloat16", lambda: True)
    with interrupted(SkillSFTTrainer, 3):
        train_sft(EXAMPLES, base, out=out, **settings)
    assert computed == {torch.bfloat16}

    computed.clear()
    capsys.readouterr()
    monkeypatch.setattr(hardware, "has_bfloat16", lambda: False)
    result = train_sft(EXAMPLES, base, out=out, **settings)
    assert computed == {torch.float32}
    assert (capsys.readouterr().err.count("  loss "), len(result.history)) == (1, 4)
