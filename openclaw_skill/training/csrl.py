"""Collective Skill Reinforcement Learning: sample a group across skills, compare within it, update."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from operator import attrgetter
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accelerate.utils import gather_object
from datasets import Dataset
from torch import Tensor
from trl import GRPOConfig, GRPOTrainer

from openclaw_skill.errors import FatalError
from openclaw_skill.models.local.vllm import SEQUENCES
from openclaw_skill.rollouts import Json
from openclaw_skill.training import objective
from openclaw_skill.training.curriculum import Curriculum, CurriculumState
from openclaw_skill.training.recipe import CSRLRecipe
from openclaw_skill.training.rows import PolicyRollout
from openclaw_skill.training.tree import PrefixTree
from openclaw_skill.training.updates import TreeUpdates, configure

# Runs this process's share of the rollouts for some subtasks, with the trainer's present weights.
Sample = Callable[["CSRLTrainer", Sequence[int]], list[PolicyRollout]]


class CSRLTrainer(TreeUpdates, GRPOTrainer):
    recipe: CSRLRecipe

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        curriculum: Curriculum,
        sample: Sample,
        recipe: CSRLRecipe,
        folder: Path,
    ) -> None:
        # TRL insists on prompts and a reward function, and calls neither: rollouts arrive scored.
        super().__init__(
            model,
            reward_funcs=len,
            args=_config(recipe, folder),
            train_dataset=Dataset.from_dict({"prompt": [""]}),
            processing_class=tokenizer,
        )
        self.recipe, self.curriculum, self.sample = recipe, curriculum, sample
        self.steps_per_epoch = recipe.batches_per_epoch(len(curriculum.costs)) * recipe.updates_per_batch
        # A checkpoint holds no rollouts, so it must not fall between two updates on one batch.
        if self.args.save_steps >= 1:
            self.args.save_steps += -self.args.save_steps % recipe.updates_per_batch
        self.trees: list[PrefixTree] = []
        self.old: dict[PrefixTree, Tensor] = {}
        self.totals: list[Tensor] = []

    def training_step(self, model: Any, *_: Any) -> Tensor:
        update = self.state.global_step % self.recipe.updates_per_batch
        if update == 0 or not self.trees:
            rows = objective.weighted_rows(self.sample_batch(), per_skill=self.per_skill)
            self.trees, self.old = self.my_trees(rows), {}
        loss = self.backward(model, self.trees, self.loss)
        self.report_ratios()
        if update + 1 == self.recipe.updates_per_batch and not self.curriculum.has_batch():
            self.control.should_training_stop = True
        return loss

    def sample_batch(self) -> list[PolicyRollout]:
        """Groups for `batch_size` subtasks. Fresh ones take the place of those that have no advantage."""
        sampled: list[PolicyRollout] = []
        useful: set[int] = set()
        for _ in range(1 + self.recipe.refills):
            if not (subtasks := self.curriculum.draw(self.recipe.batch_size - len(useful))):
                break
            sampled += gather_object(self.sample(self, subtasks))
            useful = {key[0] for key, group in self.compared(sampled).items() if len(set(group)) > 1}
        self.report_rewards(sampled)
        for subtask, rewards in objective.rewards_by(sampled, attrgetter("subtask")).items():
            self.curriculum.observe(subtask, rewards)
        self.report("retired", self.curriculum.retired)
        return [one for one in sampled if one.subtask in useful] if self.recipe.refills else sampled

    @property
    def per_skill(self) -> bool:
        return self.recipe.baseline == "skill"

    def compared(self, sampled: Sequence[PolicyRollout]) -> dict[tuple[int, str], list[float]]:
        """The rewards that are normalised together."""
        return objective.rewards_by(sampled, lambda one: (one.subtask, one.skill if self.per_skill else ""))

    def progress(self) -> Json:
        return asdict(self.curriculum.place)

    def restore_progress(self, progress: Json) -> None:
        if progress:
            self.curriculum.place = CurriculumState(**progress)
        else:
            self.curriculum.skip(self.state.global_step // self.recipe.updates_per_batch)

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
        by_subtask = objective.rewards_by(trajectories, attrgetter("subtask"))
        if not by_subtask:
            raise FatalError(f"no rollout of a batch could be scored: {trajectories[0].error}")
        self.report("reward", fmean(map(fmean, by_subtask.values())))
        alike = [len(set(group)) == 1 for group in self.compared(trajectories).values()]
        self.report("frac_reward_zero_std", fmean(alike))
        self.report("rollouts", len(trajectories))
        self.report("unscored", sum(1 for one in trajectories if one.reward is None))
        for cause, count in Counter(one.cause for one in trajectories if one.cause).items():
            self.report(f"failures/{cause}", count)
        for skill, rewards in objective.rewards_by(trajectories, attrgetter("skill")).items():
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
        use_vllm=bool(recipe.sampler(on_gpu=False)),
        # Our batches do not depend on these two. TRL sizes a colocated vLLM by them.
        per_device_train_batch_size=SEQUENCES,
        num_generations=SEQUENCES,
    )
