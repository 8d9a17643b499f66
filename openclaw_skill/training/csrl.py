"""Collective Skill Reinforcement Learning: sample a group across skills, compare within it, update."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accelerate.utils import gather_object
from datasets import Dataset
from torch import Tensor
from trl import GRPOConfig, GRPOTrainer

from openclaw_skill.errors import FatalError
from openclaw_skill.training import objective
from openclaw_skill.training.recipe import CSRLRecipe
from openclaw_skill.training.rows import PolicyRollout
from openclaw_skill.training.tree import PrefixTree
from openclaw_skill.training.updates import TreeUpdates, configure

# Runs this process's share of the rollouts for some subtasks, with the trainer's present weights.
Sample = Callable[["CSRLTrainer", Sequence[int]], list[PolicyRollout]]
VLLM_SEQUENCES = 64


class CSRLTrainer(TreeUpdates, GRPOTrainer):
    recipe: CSRLRecipe

    def __init__(
        self, model: Any, tokenizer: Any, subtasks: int, sample: Sample, recipe: CSRLRecipe, folder: Path
    ) -> None:
        # TRL insists on prompts and a reward function, and calls neither: rollouts arrive scored.
        super().__init__(
            model,
            reward_funcs=len,
            args=_config(recipe, folder),
            train_dataset=Dataset.from_dict({"prompt": [""]}),
            processing_class=tokenizer,
        )
        self.recipe, self.subtasks, self.sample = recipe, subtasks, sample
        self.steps_per_epoch = recipe.batches_per_epoch(subtasks) * recipe.updates_per_batch
        # A checkpoint holds no rollouts, so it must not fall between two updates on one batch.
        if self.args.save_steps >= 1:
            self.args.save_steps += -self.args.save_steps % recipe.updates_per_batch
        self.trees: list[PrefixTree] = []
        self.old: dict[PrefixTree, Tensor] = {}
        self.totals: list[Tensor] = []

    def training_step(self, model: Any, *_: Any) -> Tensor:
        batch, update = divmod(self.state.global_step, self.recipe.updates_per_batch)
        if update == 0 or not self.trees:
            trajectories = gather_object(self.sample(self, self.recipe.batch(batch, self.subtasks)))
            self.report_rewards(trajectories)
            rows = objective.weighted_rows(trajectories, per_skill=self.recipe.baseline == "skill")
            self.trees, self.old = self.my_trees(rows), {}
        loss = self.backward(model, self.trees, self.loss)
        self.report_ratios()
        return loss

    def loss(self, tree: PrefixTree, logprobs: Tensor) -> Tensor:
        # The first update on a batch runs the weights that sampled it, so pi_old needs no pass of its own.
        old = self.old.setdefault(tree, logprobs.detach())
        actions = [(row, action) for row in tree.rows for action in row.actions]
        advantage, weight = old.new_tensor([(row.advantage, row.weight) for row, _ in actions]).unbind(1)
        sampled = old.new_tensor([value for _, action in actions for value in action.sampled])
        action_of_token = torch.tensor(tree.action, device=old.device)

        ratio = objective.action_ratios(logprobs, old, action_of_token)
        surrogate = objective.clipped_surrogate(ratio, advantage, self.recipe.epsilon)
        mismatch = objective.action_ratios(old, sampled, action_of_token)
        correction = objective.sampler_correction(mismatch, self.recipe.mismatch_cap)

        counts = [torch.ones_like(ratio), surrogate < ratio * advantage, mismatch.log().abs(), correction]
        self.totals.append(torch.stack(counts).detach()[:, weight > 0].sum(1))
        return objective.csrl_loss(surrogate, weight, correction)

    def report_rewards(self, trajectories: Sequence[PolicyRollout]) -> None:
        by_skill, by_subtask = defaultdict(list), defaultdict(list)
        for trajectory in trajectories:
            if trajectory.reward is not None:
                by_skill[trajectory.skill].append(trajectory.reward)
                by_subtask[trajectory.subtask].append(trajectory.reward)
        if not by_subtask:
            raise FatalError(f"no rollout of a batch could be scored: {trajectories[0].error}")
        self.report("reward", fmean(map(fmean, by_subtask.values())))
        alike = [group for group in by_subtask.values() if len(set(group)) == 1]
        self.report("frac_reward_zero_std", len(alike) / len(by_subtask))
        self.report("rollouts", len(trajectories))
        self.report("unscored", sum(1 for one in trajectories if one.reward is None))
        for cause, count in Counter(one.cause for one in trajectories if one.cause).items():
            self.report(f"failures/{cause}", count)
        for skill, rewards in by_skill.items():
            self.report(f"rewards/{skill}", fmean(rewards))

    def report_ratios(self) -> None:
        actions, *sums = self.accelerator.reduce(torch.stack(self.totals).sum(0), "sum").tolist()
        self.totals.clear()
        names = "clip_fraction", "sampling/mismatch", "sampling/correction"
        for name, total in zip(names, sums, strict=True) if actions else ():
            self.report(name, total / actions)


def _config(recipe: CSRLRecipe, folder: Path) -> GRPOConfig:
    server = {"vllm_mode": "server", "vllm_server_base_url": recipe.vllm} if "://" in recipe.vllm else {}
    return configure(
        GRPOConfig,
        recipe,
        folder,
        lr_scheduler_type="constant",
        **server,
        temperature=recipe.temperature,
        max_completion_length=recipe.max_reply_tokens,
        disable_dropout=True,
        use_vllm=bool(recipe.vllm),
        # Our batches do not depend on these two. TRL sizes a colocated vLLM by them.
        per_device_train_batch_size=VLLM_SEQUENCES,
        num_generations=VLLM_SEQUENCES,
    )
