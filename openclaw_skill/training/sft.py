"""Supervised fine-tuning on the assistant's tokens (section 3.1 of the OpenClaw-Skill paper)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset
from torch import Tensor
from trl import SFTConfig, SFTTrainer
from trl.generation.vllm_generation import VLLMGeneration

from openclaw_skill.models.local.vllm import SEQUENCES
from openclaw_skill.training.recipe import SFTRecipe
from openclaw_skill.training.rows import TokenRow
from openclaw_skill.training.tree import PrefixTree
from openclaw_skill.training.updates import TreeUpdates, configure


class SkillSFTTrainer(TreeUpdates, SFTTrainer):
    """Examples that start with the same tools and skills share that prefix, as CSRL's rollouts do."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        examples: Sequence[Sequence[TokenRow]],
        recipe: SFTRecipe,
        folder: Path,
    ) -> None:
        arguments = {name: x for name, x in recipe.trainer_args.items() if not name.startswith("vllm_")}
        own = recipe.model_copy(update={"trainer_args": arguments})
        config = configure(SFTConfig, own, folder, dataset_kwargs={"skip_prepare_dataset": True})
        numbers = Dataset.from_dict({"example": list(range(len(examples)))})
        super().__init__(model, args=config, train_dataset=numbers, processing_class=tokenizer)
        self.recipe, self.examples = recipe, examples
        self.steps_per_epoch = recipe.batches_per_epoch(len(examples))
        if recipe.sampler(on_gpu=False):  # for validation. TRL's SFT trainer has no sampler of its own
            self.vllm_generation = VLLMGeneration(
                self.model,
                self.accelerator,
                tokenizer,
                mode="colocate" if recipe.vllm == "colocate" else "server",
                server_base_url=recipe.vllm,
                lora_sync_output_dir=str(folder),
                max_num_seqs=SEQUENCES,
                **{
                    name.removeprefix("vllm_"): x
                    for name, x in recipe.trainer_args.items()
                    if name not in arguments
                },
            )

    def training_step(self, model: Any, *_: Any) -> Tensor:
        batch = self.recipe.batch(self.state.global_step, len(self.examples))
        rows = [row for number in batch for row in self.examples[number]]
        trained = sum(row.trained for row in rows)

        def loss(tree: PrefixTree, logprobs: Tensor) -> Tensor:
            return -logprobs.sum() * (0 if tree.idle else 1) / trained

        return self.backward(model, self.my_trees(rows), loss)
