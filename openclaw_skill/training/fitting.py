"""Running a trainer to its end: plan, resume, validate, save and give the verdict."""

import gc
import math
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from transformers import TrainerCallback

from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.models.local.source import Source, locate
from openclaw_skill.models.local.vllm import stop_vllm
from openclaw_skill.rollouts import Json, RunOptions, RunStore
from openclaw_skill.training import weights
from openclaw_skill.training.actor import Actor
from openclaw_skill.training.footprint import Shape
from openclaw_skill.training.material import HeldOut
from openclaw_skill.training.output import Output, TrainResult
from openclaw_skill.training.plan import MemoryPlan
from openclaw_skill.training.planning import Machine, plan, planned
from openclaw_skill.training.policy import make_policy
from openclaw_skill.training.recipe import Recipe
from openclaw_skill.training.sampling import Sampler
from openclaw_skill.training.validation import Validation

_WORTH_COLLECTING_GIB = 0.5
_SLOWEST_PROCESS_SECONDS = 4 * 3600  # the others wait for its last rollout
# Makes the trainer from a model, the recipe as planned, a scratch folder and the sampler.
Build = Callable[[Any, Any, Path, Sampler | None], Any]
# From a tokenizer and the model's window: the tokens in the longest example, or 0, and the rest of the work.
Prepare = Callable[[Any, int | None], tuple[int, Build]]


@dataclass(frozen=True)
class Course:
    """What a job works with, besides its model and recipe. `data` is whatever else names it."""

    data: object
    actor: Actor
    options: RunOptions
    held_out: HeldOut
    run: Path | None


def fit(name: str, recipe: Recipe, course: Course, out: str | Path, prepare: Prepare) -> TrainResult:
    source, tasks = locate(name.removeprefix("local:")), course.held_out.tasks
    output = Output(out, fingerprint(source, recipe.identity, course.data, course.actor, course.held_out))
    settings = {"base": source.name, **recipe.model_dump(mode="json")}
    if result := output.result(settings):
        return result
    patience = timedelta(seconds=recipe.trainer_args.get("ddp_timeout", _SLOWEST_PROCESS_SECONDS))
    processes = PartialState(cpu=not torch.accelerator.is_available(), timeout=patience)
    shape, tokenizer = Shape.of(weights.configuration(source)), weights.tokenizer_of(source)
    longest, build = prepare(tokenizer, shape.window)
    samples = recipe.stage == "csrl" or bool(tasks.val or tasks.test)
    memory = plan(shape, recipe, Machine.here(processes.num_processes), samples=samples, longest=longest)
    if not memory.fits:
        raise InputError(f"{source.name} {memory.summary}")
    if memory.gpus and processes.is_main_process:
        print(memory, file=sys.stderr)
    _Fitting(source, tokenizer, planned(recipe, memory), memory, course, output, settings).run(build)
    if memory.gib > _WORTH_COLLECTING_GIB:  # a trainer is full of cycles, and the next stage needs its memory
        gc.collect()
        torch.cuda.empty_cache()
    return TrainResult.load(output.folder)


@dataclass(frozen=True)
class _Fitting:
    """A job that is known to fit."""

    source: Source
    tokenizer: Any
    recipe: Recipe
    memory: MemoryPlan
    course: Course
    output: Output
    settings: Json

    def run(self, build: Build) -> None:
        processes, recipe, output = (
            PartialState(cpu=not torch.accelerator.is_available()),
            self.recipe,
            self.output,
        )
        model = weights.load(self.source, recipe)
        processes.wait_for_everyone()
        with closing(output), ExitStack() as stack:
            if processes.is_main_process:
                output.begin()
            sampler = (
                None
                if self.memory.sampler == "none"
                else self._sampler(model, stack, processes.is_main_process)
            )
            processes.wait_for_everyone()

            trainer = build(model, recipe, output.scratch, sampler)
            if recipe.vllm == "colocate" and processes.num_processes == 1:
                stack.callback(stop_vllm, trainer.vllm_generation.llm.llm_engine)
            output.check_steps(recipe.max_steps or recipe.epochs * trainer.steps_per_epoch)
            validation = sampler and Validation(trainer, sampler, self.course.held_out)
            for callback in filter(None, (validation, StepPrinter())):
                trainer.add_callback(callback)
            trainer.train(resume_from_checkpoint=output.checkpoint)

            history = [logged for logged in trainer.state.log_history if "loss" in logged]
            step = validation.restore_best() if validation else trainer.state.global_step
            state = trainer.accelerator.get_state_dict(trainer.model)
            if processes.is_main_process:
                weights.save(state, self.tokenizer, self.source, recipe, output.folder)
            test = validation.verdict() if validation else {}
            if sampler and sampler.kept:
                sampler.kept.finish_job({**test, "step": step})
            if processes.is_main_process:
                output.finish(TrainResult(output.folder, self.settings, history, step, test))
            processes.wait_for_everyone()

    def _sampler(self, model: Any, stack: ExitStack, keeps: bool) -> Sampler:
        course, kept = self.course, None
        config = {"tasks": course.held_out.tasks.name, "agents": ["policy"], "settings": self.settings}
        if keeps:
            kept = stack.enter_context(RunStore(self.output.rollouts, write=True))
            kept.begin_job(self.output.job, self.recipe.stage, config)
        policy = make_policy(model, self.tokenizer, self.recipe, self.memory)
        return Sampler(policy, course.actor, course.options, course.run, config, kept)


class StepPrinter(TrainerCallback):
    """A line on stderr for each logged step."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.started, self.first_step = time.monotonic(), state.global_step

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Whatever `logging_steps` is, weights are checked before they are saved.
        control.should_log |= control.should_save or control.should_training_stop
        if control.should_training_stop:
            control.should_save = False  # a job that resumed from here would make one update more

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" not in logs:
            return
        if not math.isfinite(logs["loss"] + logs["grad_norm"]):
            raise FatalError(f"training diverged at step {state.global_step}: lower the learning rate")
        pace = (time.monotonic() - self.started) / (state.global_step - self.first_step)
        steps_left = 0 if control.should_training_stop else state.max_steps - state.global_step
        left = timedelta(seconds=round(pace * steps_left))
        shown = "".join(
            f"{name} {logs[name]:.3f}  " for name in ("loss", "reward", "validation") if name in logs
        )
        if logs.get("unscored"):
            shown += f"unscored {logs['unscored']:.0f}  "
        if state.is_world_process_zero:
            print(f"step {state.global_step}/{state.max_steps}  {shown}{left} left", file=sys.stderr)
