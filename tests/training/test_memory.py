import json

import pytest
import torch
from trl import SFTConfig
from typer.testing import CliRunner

from openclaw_skill.cli.train import app
from openclaw_skill.errors import InputError
from openclaw_skill.training import CSRLRecipe, plan_training, planning, train_sft
from openclaw_skill.training.footprint import Footprint, Shape
from openclaw_skill.training.layers import _causal
from openclaw_skill.training.plan import GIB
from openclaw_skill.training.policy import EmbeddedPolicy
from openclaw_skill.training.tree import PATHS_PER_TOKEN, pack
from openclaw_skill.training.updates import configure
from tests.models.local.tiny import tiny_model, tiny_tokenizer
from tests.training.demonstrations import EXAMPLES
from tests.training.memory import BACKBONES, backbone, fake_peak, group, real_peak


@pytest.fixture(scope="module")
def configs(tmp_path_factory):
    """Folders that hold a config.json and nothing else."""
    folder = tmp_path_factory.mktemp("configs")
    for name in BACKBONES:
        backbone(name).save_pretrained(folder / name)
    return folder


@pytest.mark.parametrize(
    ("name", "rank", "tokens"), [("Qwen3-4B", 0, 16_384), ("Qwen3-8B", 16, 16_384), ("Qwen3.5-4B", 16, 1024)]
)
def test_the_plan_is_near_the_peak_on_fake_tensors(name, rank, tokens):
    config, recipe = backbone(name, num_hidden_layers=4), CSRLRecipe(lora_rank=rank)
    needs = Footprint(Shape.of(config), recipe, itemsize=2)
    planned = needs.weights + needs.gradients + needs.optimizer + needs.activations(tokens)
    assert planned == pytest.approx(fake_peak(config, recipe, tokens), rel=0.15)


def test_the_plan_is_near_the_peak_of_a_real_trainer(tmp_path):
    tiny_model(
        hidden_size=384, intermediate_size=1024, vocab_size=8192, num_key_value_heads=4
    ).save_pretrained(tmp_path / "base")
    measured, plan = real_peak(tmp_path / "base", tmp_path / "out", 192, bf16=False)
    assert plan.gib * GIB == pytest.approx(measured, rel=0.15)


@pytest.mark.parametrize("stage", ["sft", "csrl"])
@pytest.mark.parametrize("vllm", ["", "colocate"])
@pytest.mark.parametrize(
    ("name", "machine"),
    [
        ("Qwen3-4B", {"gpu_memory": 79.2}),
        ("Qwen3-4B", {"gpu_memory": 23.5, "lora_rank": 16}),
        ("Qwen3.5-9B", {"gpus": 8}),
    ],
)
def test_the_documented_recipes_fit(configs, stage, vllm, name, machine):
    plan = plan_training(stage, configs / name, vllm=vllm, **machine)
    assert plan.fits and plan.gib <= plan.usable_gib and plan.max_length >= 8192
    assert plan.parts["cache"] * GIB >= Shape.of(backbone(name)).cache(plan.max_length, 1, 2)


def test_what_is_named_in_a_refusal_fits_and_is_the_least_change(configs):
    def plan(**changes):
        return plan_training("csrl", configs / "Qwen3-8B", vllm="colocate", **{"gpus": 1} | changes)

    refused = plan()
    assert not refused.fits and refused.gib > refused.usable_gib
    assert f"--lora-rank {refused.lora_rank_that_fits}, or {refused.gpus_that_fit} GPUs" in str(refused)
    assert plan(lora_rank=refused.lora_rank_that_fits).fits and plan(gpus=refused.gpus_that_fit).fits
    assert not plan(gpus=refused.gpus_that_fit - 1).fits


def test_vllm_gets_the_plans_share_length_and_sleep_unless_the_user_chose(configs):
    plan = plan_training("csrl", configs / "Qwen3-4B", gpus=1, vllm="colocate")
    recipe = CSRLRecipe(trainer_args={"vllm_gpu_memory_utilization": 0.2})
    assert planning.planned(recipe, plan).trainer_args == {
        "vllm_max_model_length": plan.max_length,
        "vllm_enable_sleep_mode": True,
        "vllm_gpu_memory_utilization": 0.2,
    }


def test_a_job_that_cannot_fit_is_refused_before_its_weights_are_read(configs, out, monkeypatch):
    tiny_tokenizer().save_pretrained(configs / "Qwen3.5-9B")
    monkeypatch.setattr(planning.Machine, "here", lambda *_: planning.Machine(1, 80 * GIB))
    with pytest.raises(InputError, match=r"does not fit: .* --lora-rank 64, or \d GPUs"):
        train_sft(EXAMPLES, configs / "Qwen3.5-9B", out=out)
    assert not out.exists()


@pytest.mark.parametrize(("memory", "fits"), [(80, True), (24, False)])
def test_a_dry_run_needs_only_a_config(configs, out, memory, fits):
    arguments = ["csrl", "no-run", "--model", configs / "Qwen3-4B", "--out", out, "--gpu-memory", memory]
    result = CliRunner().invoke(app, [*map(str, arguments), "--dry-run", "--json"], catch_exceptions=False)
    printed = json.loads(result.stdout)
    assert printed["fits"] == fits and 60 < printed["gib"] < 80 and not out.exists()


@pytest.mark.parametrize("machine", [{"gpus": 0}, {"gpu_memory": -1}, {"gpu_memory": float("nan")}])
def test_a_machine_that_cannot_be_is_refused(configs, machine):
    with pytest.raises(InputError, match="must be above 0"):
        plan_training("sft", configs / "Qwen3-4B", **machine)


def test_the_embedded_sampler_holds_nothing_between_batches():
    model = tiny_model()
    policy, trainer = (
        EmbeddedPolicy(model, tiny_tokenizer(), CSRLRecipe(), None),
        type("Trainer", (), {"model": model}),
    )
    with policy.current(trainer) as chat:
        assert chat.invoke("Hello", max_tokens=2).usage_metadata["output_tokens"]
    assert not policy.cache.contexts and not any(weight.numel() for weight in policy.copy.parameters())


def test_many_branches_of_a_long_history_are_split_into_passes():
    (trees,) = pack(group(4000, rollouts=100), 4000)
    assert len(trees) > 1 and max(tree.path_tokens for tree in trees) <= PATHS_PER_TOKEN * 4000


def test_a_gpus_mask_reserves_no_memory_and_is_still_causal():
    mask = _causal(3, 5, torch.device("meta"))["attn_mask"]
    query, keys = torch.randn(1, 1, 3, 4), torch.randn(1, 1, 5, 4)
    attend = torch.nn.functional.scaled_dot_product_attention
    assert torch.allclose(
        attend(query, keys, keys, attn_mask=mask), attend(query, keys, keys, torch.ones(3, 5).tril(2).bool())
    )
    assert _causal(65_536, 70_000, torch.device("meta"))["attn_mask"].untyped_storage().nbytes() < 100


def test_one_process_takes_one_of_several_gpus(tmp_path):
    class OnFourGpus(SFTConfig):
        def __post_init__(self):
            super().__post_init__()
            self._n_gpu = 4

    assert configure(OnFourGpus, CSRLRecipe(), tmp_path).n_gpu == 1
