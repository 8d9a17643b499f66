"""Running a trainer to its end: resume, progress, and the saved model."""

import math
import sys
import time
from collections.abc import Callable
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from transformers import TrainerCallback

from openclaw_skill.errors import FatalError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.models.local.source import locate
from openclaw_skill.training import weights
from openclaw_skill.training.output import Output, TrainResult
from openclaw_skill.training.recipe import Recipe

# After running out of memory, a job may change these and still resume.
_NOT_PART_OF_THE_JOB = {"pass_tokens", "gradient_checkpointing", "vllm"}
_SLOWEST_PROCESS_SECONDS = 4 * 3600  # the others wait for its last rollout


def fit(
    name: str, recipe: Recipe, data: object, out: str | Path, build: Callable[[Any, Any, Path], Any]
) -> TrainResult:
    """`build` makes the trainer from a model, its tokenizer and a scratch folder. `data` names the job."""
    source = locate(name.removeprefix("local:"))
    output = Output(out, fingerprint(source, recipe.model_dump(exclude=_NOT_PART_OF_THE_JOB), data))
    if output.result:
        return output.result
    patience = timedelta(seconds=recipe.trainer_args.get("ddp_timeout", _SLOWEST_PROCESS_SECONDS))
    processes = PartialState(cpu=not torch.accelerator.is_available(), timeout=patience)
    model, tokenizer = weights.load(source, recipe)
    processes.wait_for_everyone()
    with closing(output):
        if processes.is_main_process:
            output.begin()
        processes.wait_for_everyone()

        trainer = build(model, tokenizer, output.scratch)
        trainer.add_callback(StepPrinter())
        trainer.train(resume_from_checkpoint=output.checkpoint)

        settings = {"base": source.name, **recipe.model_dump(mode="json")}
        result = TrainResult(output.folder, settings, [s for s in trainer.state.log_history if "loss" in s])
        state = trainer.accelerator.get_state_dict(trainer.model)
        if processes.is_main_process:
            weights.save(state, tokenizer, source, recipe, output.folder)
            output.finish(result)
    processes.wait_for_everyone()
    return result


class StepPrinter(TrainerCallback):
    """A line on stderr for each logged step."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.started, self.first_step = time.monotonic(), state.global_step

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Whatever `logging_steps` is, weights are checked before they are saved.
        control.should_log |= control.should_save or control.should_training_stop

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" not in logs:
            return
        if not math.isfinite(logs["loss"] + logs["grad_norm"]):
            raise FatalError(f"training diverged at step {state.global_step}: lower the learning rate")
        pace = (time.monotonic() - self.started) / (state.global_step - self.first_step)
        left = timedelta(seconds=round(pace * (state.max_steps - state.global_step)))
        shown = "".join(f"{name} {logs[name]:.3f}  " for name in ("loss", "reward") if name in logs)
        if logs.get("unscored"):
            shown += f"unscored {logs['unscored']:.0f}  "
        if state.is_world_process_zero:
            print(f"step {state.global_step}/{state.max_steps}  {shown}{left} left", file=sys.stderr)
