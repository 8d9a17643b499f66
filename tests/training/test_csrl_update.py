from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from transformers import TrainerCallback

from openclaw_skill.errors import FatalError
from openclaw_skill.training.forward import TREE_ARCHITECTURES, reads_trees
from openclaw_skill.training.objective import action_ratios, advantages, weighted_rows
from tests.models.local.tiny import tiny_model
from tests.training.groups import (
    csrl_trainer,
    flat,
    gradient,
    paper_loss,
    random_batch,
    relative_error,
    small_model,
    update_of,
)


class Watch(TrainerCallback):
    def on_pre_optimizer_step(self, args, state, control, model, **_):
        self.weights, self.gradient = deepcopy(model.state_dict()), gradient(model)


@pytest.mark.parametrize(("cap", "temperature"), [(None, 1.0), (2.0, 0.7)])
def test_loss_and_gradients_are_the_papers_with_clipping_active(tmp_path, cap, temperature):
    batch = random_batch(0, history=10)
    batch[1] = replace(batch[1], reward=None)
    settings = {"updates_per_batch": 2, "max_steps": 2, "learning_rate": 0.003, "temperature": temperature}
    trainer = csrl_trainer(small_model(), batch, tmp_path, mismatch_cap=cap, **settings)
    trainer.add_callback(second := Watch())
    trainer.train()

    model = small_model()
    model.load_state_dict(second.weights)
    loss, clipped = paper_loss(model, small_model(), batch, cap=cap, temperature=temperature)
    loss.backward()
    logged = trainer.state.log_history[1]
    assert 0.1 < clipped < 0.9
    assert logged["clip_fraction"] == pytest.approx(clipped)
    assert logged["loss"] == pytest.approx(loss.item(), abs=1e-5)
    assert relative_error(second.gradient, gradient(model)) < 1e-4


@pytest.mark.parametrize("architecture", [*TREE_ARCHITECTURES, "qwen3_5"])
@pytest.mark.parametrize("checkpointing", [True, False])
def test_shared_prefixes_give_the_gradients_of_plain_rows(tmp_path, architecture, checkpointing):
    batch, model = random_batch(1), small_model(architecture)
    trainer = csrl_trainer(deepcopy(model), batch, tmp_path, gradient_checkpointing=checkpointing)
    trainer.add_callback(watch := Watch())
    trainer.train()

    paper_loss(model, model, batch)[0].backward()
    logged = trainer.state.log_history[0]
    assert logged["tokens/computed"] < logged["tokens/in_rows"] / 2
    assert relative_error(watch.gradient, gradient(model)) < 1e-4


@pytest.mark.parametrize("architecture", ["lfm2", "qwen3"])
def test_convolutions_and_sliding_windows_get_plain_rows(tmp_path, architecture):
    batch, model = random_batch(2, subtasks=1), tiny_model(architecture)
    assert not reads_trees(model.config)
    update = update_of(csrl_trainer(deepcopy(model), batch, tmp_path))
    paper_loss(model, model, batch)[0].backward()
    assert relative_error(update, gradient(model)) < 1e-4


def test_the_size_of_a_pass_does_not_change_the_update(tmp_path):
    whole, *others = (
        update_of(csrl_trainer(small_model(), random_batch(3), tmp_path, pass_tokens=tokens))
        for tokens in (10_000, 110, 1)
    )
    assert max(relative_error(other, whole) for other in others) < 1e-4


def test_the_model_is_an_ordinary_one_again_after_an_update(tmp_path):
    trainer = csrl_trainer(small_model("qwen3_5_text"), random_batch(4), tmp_path, learning_rate=1e-3)
    trainer.train()
    fresh, tokens = small_model("qwen3_5_text"), torch.arange(9)[None]
    fresh.load_state_dict(trainer.model.state_dict())
    assert torch.equal(trainer.model.eval()(tokens).logits, fresh(tokens).logits)


def test_a_batch_of_constant_groups_changes_nothing(tmp_path):
    batch = [replace(trajectory, reward=0.1) for trajectory in random_batch(5)]
    trainer = csrl_trainer(small_model(), batch, tmp_path)
    assert not update_of(trainer).any()
    assert trainer.state.log_history[0]["frac_reward_zero_std"] == 1


def test_a_batch_with_no_score_stops_the_job_and_says_why(tmp_path):
    batch = [replace(trajectory, reward=None, error="the verifier raised") for trajectory in random_batch(5)]
    trainer = csrl_trainer(small_model(), batch, tmp_path)
    with pytest.raises(FatalError, match="the verifier raised"):
        trainer.train()
    assert torch.equal(flat(trainer.model.parameters()), flat(small_model().parameters()))


def test_only_the_group_baseline_prefers_the_better_skill(tmp_path):
    batch = [replace(t, reward=float(t.skill)) for t in random_batch(6, subtasks=1)]
    assert {round(row.advantage, 3) for row in weighted_rows(batch)} == {-0.866, 0.866}
    trainer = csrl_trainer(small_model(), batch, tmp_path, baseline="skill")
    assert not update_of(trainer).any()
    assert [trainer.state.log_history[0][f"rewards/{skill}"] for skill in "01"] == [0, 1]


def test_groups_without_advantage_are_counted_as_they_are_compared(tmp_path):
    batch = [replace(t, reward=float(t.skill)) for t in random_batch(6, subtasks=1)]
    for baseline, share in {"group": 0, "skill": 1}.items():
        trainer = csrl_trainer(small_model(), batch, tmp_path, baseline=baseline)
        trainer.train()
        assert trainer.state.log_history[0]["frac_reward_zero_std"] == share


def test_a_lone_rollout_has_no_advantage():
    assert advantages([1.0]) == [0.0]


def test_the_ratio_of_a_long_action_stays_finite():
    new = torch.zeros(5000, dtype=torch.bfloat16, requires_grad=True)
    ratio = action_ratios(new, new.detach() - 1, torch.zeros(5000, dtype=torch.long))
    ratio.sum().backward()
    assert ratio.dtype == torch.float32
    assert ratio.isfinite().all() and new.grad.isfinite().all()
