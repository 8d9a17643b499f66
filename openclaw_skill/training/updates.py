"""What both trainers change in TRL's: every process sees the whole batch, and takes some of its trees."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from accelerate import AutocastKwargs
from torch import Tensor
from torch.utils.data import DataLoader
from transformers import PrinterCallback
from transformers.integrations import get_reporting_integration_callbacks

from openclaw_skill.errors import InputError
from openclaw_skill.redaction import describe
from openclaw_skill.training.checkpoints import Checkpoints
from openclaw_skill.training.forward import reads_trees, token_logprobs, tree_layers
from openclaw_skill.training.recipe import Recipe
from openclaw_skill.training.rows import TokenRow
from openclaw_skill.training.tree import PrefixTree, pack

CPU_TOKENS = 2048  # past this, activations outgrow a CPU's caches and each token gets slower


def configure(config: Any, recipe: Recipe, folder: Path, **own: Any) -> Any:
    """An instance of TRL's `config` class."""
    arguments = {
        "output_dir": str(folder),
        "learning_rate": recipe.learning_rate,
        "num_train_epochs": recipe.epochs,
        "max_steps": recipe.max_steps or -1,
        "bf16": recipe.in_bfloat16,
        "activation_checkpointing": recipe.gradient_checkpointing,
        "seed": recipe.seed,
        "use_cpu": not torch.accelerator.is_available(),
        "ddp_find_unused_parameters": False,
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "disable_tqdm": True,
        "save_steps": 20,
        "save_total_limit": 1,
    }
    try:
        configured = config(**arguments | own | recipe.trainer_args)
        for reporter in get_reporting_integration_callbacks(configured.report_to):
            reporter()  # fails if its package is missing
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"bad trainer_args: {describe(error)}") from error
    # A process that sees several GPUs takes one. Transformers would try `DataParallel`.
    configured._n_gpu = min(1, configured.n_gpu)
    return configured


class TreeUpdates(Checkpoints):
    """One `training_step` is one update. Gradients accumulate inside it, over as many passes as it needs."""

    recipe: Recipe
    steps_per_epoch: int

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.remove_callback(PrinterCallback)
        # Autocast would keep a second copy of every weight until the pass ends.
        self.accelerator.autocast_handler = AutocastKwargs(cache_enabled=False)
        # DeepSpeed would update after every pass, and neither tells a checkpoint how it shards.
        if self.is_deepspeed_enabled or (self.is_fsdp_enabled and not self.accelerator.is_fsdp2):
            raise InputError("DeepSpeed and FSDP 1 are not supported: see `openclaw-skill train fsdp-config`")

    def get_train_dataloader(self) -> Any:
        """It only counts steps: a batch is a function of the step's number."""
        return DataLoader(range(self.steps_per_epoch), collate_fn=list)

    def my_trees(self, rows: Sequence[TokenRow]) -> list[PrefixTree]:
        budget = self.recipe.pass_tokens if reads_trees(self.model.config) else 0
        enough = CPU_TOKENS if self.accelerator.device.type == "cpu" else budget
        shares = pack(rows, budget, self.accelerator.num_processes, enough)
        self.report("tokens/in_rows", sum(len(row.tokens) - 1 for row in rows))
        self.report("tokens/computed", sum(len(tree.tokens) for trees in shares for tree in trees))
        return shares[self.accelerator.process_index]

    def backward(
        self, wrapped: Any, trees: Sequence[PrefixTree], loss: Callable[[PrefixTree, Tensor], Tensor]
    ) -> Tensor:
        """`loss` gives a tree's part of the batch's loss, from the log-probabilities of its targets."""
        accelerator = self.accelerator
        total = torch.zeros((), device=accelerator.device)
        wrapped.train()
        # Dropout is then the same in a resumed job, with no random state to save.
        torch.manual_seed(hash((self.recipe.seed, self.state.global_step, accelerator.process_index)))
        with tree_layers(self.model):
            for tree in trees:
                # FSDP would have to hold whole gradients to put off their exchange.
                exchange = tree is trees[-1] or self.is_fsdp_enabled
                with nullcontext() if exchange else accelerator.no_sync(wrapped):
                    with accelerator.autocast():
                        logprobs = token_logprobs(wrapped, self.model, tree, accelerator.device)
                    part = loss(tree, logprobs) * accelerator.num_processes  # processes are averaged
                    accelerator.backward(part)
                total += part.detach()
        return total

    def report(self, name: str, value: float) -> None:
        self._metrics["train"][name].append(value)

    def _send_telemetry(self) -> None:
        """TRL would tell Hugging Face about each job."""
