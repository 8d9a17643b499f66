"""Random groups of rollouts, and the paper's loss written out with no regard for speed."""

import random
from contextlib import contextmanager

import pytest
import torch

from openclaw_skill.training.csrl import CSRLTrainer
from openclaw_skill.training.curriculum import Curriculum
from openclaw_skill.training.recipe import CSRLRecipe
from openclaw_skill.training.rows import PolicyRollout, join_turns
from tests.models.local.tiny import tiny_model, tiny_tokenizer

NO_WINDOW = {"sliding_window": None, "use_sliding_window": False, "layer_types": ["full_attention"] * 2}
SGD = {"optim": "sgd", "max_grad_norm": 0.0, "lr_scheduler_type": "constant", "save_strategy": "no"}


def small_model(architecture="llama"):
    return tiny_model(architecture, **(NO_WINDOW if architecture in ("qwen2", "qwen3") else {}))


def random_batch(seed, subtasks=2, skills=2, repeats=2, history=70):
    """Turns of uneven length. The small alphabet makes rollouts agree for a while, and part mid-action."""
    generator = random.Random(seed)

    def text(low, high, alphabet=250):
        return [generator.randrange(alphabet) for _ in range(generator.randint(low, high))]

    batch = []
    for subtask in range(subtasks):
        shared = text(history, history)
        for skill in range(skills):
            start = shared + text(1, 9)
            for _ in range(repeats):
                prompt, turns = start, []
                for _ in range(generator.randint(1, 3)):
                    reply = text(1, 6, alphabet=2)
                    turns.append((prompt, reply, [-generator.uniform(5, 9) for _ in reply]))
                    rewritten = generator.random() < 0.2  # as by a template that drops old reasoning
                    prompt = prompt + ([] if rewritten else reply) + text(1, 5)
                batch.append(PolicyRollout(subtask, str(skill), generator.random(), join_turns(turns)))
    return batch


def plain_logprobs(model, row, action, temperature=1.0):
    tokens = torch.tensor([row.tokens[: action.end]], device=model.device)
    logits = model(input_ids=tokens).logits[0, action.start - 1 : -1] / temperature
    return logits.log_softmax(-1).gather(1, tokens[0, action.start :, None])[:, 0]


def paper_loss(model, old_model, batch, epsilon=0.2, cap=None, temperature=1.0):
    """The loss, and the share of actions that are clipped."""
    losses, clipped = [], []
    for subtask in {trajectory.subtask for trajectory in batch}:
        group = [t for t in batch if t.subtask == subtask and t.reward is not None]
        rewards = torch.tensor([t.reward for t in group])
        means = []
        for trajectory in group:
            advantage = (trajectory.reward - rewards.mean()) / (rewards.std() + 1e-4)
            terms = []
            for row, action in [(r, a) for r in trajectory.rows for a in r.actions]:
                new = plain_logprobs(model, row, action, temperature).double().exp().prod()
                with torch.no_grad():
                    old = plain_logprobs(old_model, row, action, temperature).double().exp().prod()
                ratio = new / old
                term = min(ratio * advantage, ratio.clamp(1 - epsilon, 1 + epsilon) * advantage)
                clipped.append(bool(term < ratio * advantage))
                sampled = torch.tensor(action.sampled).double().exp().prod()
                terms.append(term * (min(old / sampled, cap) if cap else 1))
            means.append(sum(terms) / len(terms))
        losses.append(-sum(means) / len(group))
    return sum(losses) / len(losses), sum(clipped) / len(clipped)


def csrl_trainer(model, batch, folder, **settings):
    """Plain SGD on a fixed batch, so that a change of weights shows the gradient."""
    defaults = {"learning_rate": 1.0, "max_steps": 1, "bf16": False, "trainer_args": SGD}
    recipe = CSRLRecipe.of("paper", defaults | settings)

    def sample(trainer, subtasks):
        size = -(-len(batch) // trainer.accelerator.num_processes)
        return batch[trainer.accelerator.process_index * size :][:size]

    return CSRLTrainer(
        model,
        tiny_tokenizer(),
        Curriculum(recipe, [1] * len({one.subtask for one in batch})),
        sample,
        recipe,
        folder,
    )


@contextmanager
def interrupted(trainer_class, step):
    """Ctrl-C once `step` updates have been made."""
    usual = trainer_class.training_step

    def until(trainer, *arguments):
        if trainer.state.global_step == step:
            raise KeyboardInterrupt
        return usual(trainer, *arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer_class, "training_step", until)
        yield


def flat(tensors):
    return torch.cat([tensor.detach().flatten().cpu() for tensor in tensors])


def gradient(model):
    return flat(torch.zeros_like(p) if p.grad is None else p.grad for p in model.parameters())


def update_of(trainer):
    before = flat(trainer.model.parameters())
    trainer.train()
    return before - flat(trainer.model.parameters())


def relative_error(ours, exact):
    assert exact.norm() > 0
    return float((ours - exact).norm() / exact.norm())
