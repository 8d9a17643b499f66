"""`openclaw-skill train`: weights from a run's stored rollouts, or from tasks."""

import os
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from openclaw_skill.cli.common import (
    JsonFlag,
    Preset,
    RunFolder,
    TaskFlags,
    parse_settings,
    show,
    with_flag_groups,
)
from openclaw_skill.errors import FatalError, InputError

if TYPE_CHECKING:
    from openclaw_skill.tasks import TaskSet

_ARGUMENTS = "out", "concurrency", "sandbox", "network", "finisher", "max_rollouts"
app = Typer(help="Train a model on a run: SFT, then CSRL.", no_args_is_help=True)

Bare = Annotated[float | None, Option(metavar="SHARE", help="Of examples that leave out their skills.")]
Tasks = Annotated[Path | None, Option(metavar="PATH", help="In place of the run's.")]


@dataclass(frozen=True)
class OptionalTaskFlags(TaskFlags):
    tasks: Tasks = None  # type: ignore[assignment]


@dataclass(frozen=True)
class TrainFlags:
    model: Annotated[str, Option(metavar="HUB_ID_OR_FOLDER", help="The model to start from.")]
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For checkpoints, then the model. [default: runs/COMMAND]")
    ] = None
    learning_rate: Annotated[float | None, Option(metavar="RATE", help="The peak learning rate.")] = None
    epochs: Annotated[int | None, Option(metavar="N", help="Passes over the data.")] = None
    max_steps: Annotated[int | None, Option(metavar="N", help="Updates, in place of --epochs.")] = None
    batch_size: Annotated[int | None, Option(metavar="N", help="Examples or subtasks an update.")] = None
    lora_rank: Annotated[int | None, Option(metavar="RANK", help="Train an adapter, merged when saved.")] = (
        None
    )
    vllm: Annotated[str | None, Option(metavar="colocate|URL", help="[default: colocate on a GPU]")] = None
    skill: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="A skill or folder in place of the run's. Repeat it for rivals."),
    ] = None
    agent: Annotated[
        str | None,
        Option(metavar="MODULE:OBJECT", help="A function that builds your graph from a chat model."),
    ] = None
    concurrency: Annotated[int, Option(metavar="N", help="Rollouts at once, in each process.")] = 32
    sandbox: Annotated[str | None, Option(metavar="NAME", help="local, docker, podman or e2b.")] = None
    network: Annotated[bool, Option("--network", help="Let sandboxes reach the network.")] = False
    preset: Preset = "default"
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="NAME=VALUE", help="Any other setting, such as trainer_args.report_to=wandb."
        ),
    ] = None
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the memory plan, from the model's config alone.")
    ] = False
    gpus: Annotated[int | None, Option(metavar="N", help="Plan for this many GPUs.")] = None
    gpu_memory: Annotated[float | None, Option(metavar="GIB", help="Plan for GPUs of this size.")] = None
    as_json: JsonFlag = False


@app.command()
@with_flag_groups
def sft(
    run: Annotated[
        Path, Argument(metavar="RUN", help="A run folder, or a JSONL file of messages and tools.")
    ],
    flags: TrainFlags,
    tasks: OptionalTaskFlags,
    without_skills: Bare = None,
) -> None:
    """Fine-tune on the verified rollouts of train tasks. The same command resumes."""
    _train("sft", run, flags, tasks, without_skills=without_skills)


@app.command()
@with_flag_groups
def csrl(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder, or else tasks.")],
    flags: TrainFlags,
    tasks: OptionalTaskFlags,
    rollouts_per_skill: Annotated[int | None, Option(metavar="G", help="For each subtask.")] = None,
    finisher: Annotated[str | None, Option(metavar="SPEC", help="Finishes a task to score a step.")] = None,
    max_rollouts: Annotated[int | None, Option(metavar="N", help="The most to sample for training.")] = None,
) -> None:
    """Reinforce on each subtask, comparing rollouts under rival skills. The same command resumes."""
    _train(
        "csrl",
        run,
        flags,
        tasks,
        rollouts_per_skill=rollouts_per_skill,
        finisher=finisher,
        max_rollouts=max_rollouts,
    )


@app.command()
@with_flag_groups
def export(
    run: RunFolder,
    file: Annotated[Path, Argument(help="The JSONL file to write.")],
    tasks: OptionalTaskFlags,
    without_skills: Bare = None,
) -> None:
    """Write the SFT examples as a data set of messages and tools."""
    from openclaw_skill.training import export_examples

    count = export_examples(run, file, tasks=_load(tasks, run), without_skills=without_skills or 0)
    show(False, None, f"Wrote {count} examples to {file}")


@app.command()
def fsdp_config() -> None:
    """Print an `accelerate launch` configuration for 8 GPUs."""
    print(files("openclaw_skill").joinpath("training/fsdp.yaml").read_text(encoding="utf-8"), end="")


def _train(
    stage: Literal["sft", "csrl"], run: Any, flags: TrainFlags, tasks: OptionalTaskFlags, **own: Any
) -> None:
    from openclaw_skill import training
    from openclaw_skill.named_objects import import_object
    from openclaw_skill.training.material import run_folder

    known = (training.SFTRecipe if stage == "sft" else training.CSRLRecipe).model_fields
    overrides = parse_settings(flags.settings)
    if unknown := overrides.keys() - known.keys():
        raise InputError(f"there is no setting {min(unknown)}: choose from {', '.join(known)}")
    given = {name: value for name, value in (vars(flags) | own).items() if value is not None}
    settings = {name: value for name, value in given.items() if name in (*known, "preset")} | overrides
    if flags.dry_run:
        plan = training.plan_training(
            stage, flags.model, gpus=flags.gpus, gpu_memory=flags.gpu_memory, **settings
        )
        show(flags.as_json, plan.to_json(), plan)
        return
    if flags.gpus or flags.gpu_memory:
        raise InputError(
            "--gpus and --gpu-memory go with --dry-run. To train on several GPUs, see `train fsdp-config`"
        )
    settings |= {name: given[name] for name in _ARGUMENTS if name in given}
    settings |= {
        "skills": flags.skill or (),
        "judge": tasks.judge,
        "agent": flags.agent and import_object(flags.agent),
    }
    if stage == "csrl" and not run_folder(run) and not tasks.tasks:
        run = replace(tasks, tasks=run).load()
    else:
        settings["tasks"] = _load(tasks, run)
    with redirect_stdout(sys.stderr):
        result = (training.train_sft if stage == "sft" else training.train_csrl)(run, flags.model, **settings)
    if os.environ.get("RANK", "0") == "0":
        show(flags.as_json, result.to_json(), result)
    if result.test.get("incomplete"):
        raise FatalError(
            f"the model is saved, but outages left {result.test['errors']} test rollouts unscored"
        )


def _load(flags: OptionalTaskFlags, run: Path) -> "TaskSet | None":
    """Column and verifier flags apply to the run's own tasks, unless others are named."""
    from openclaw_skill.training.material import Material, run_folder

    if flags.tasks:
        return flags.load()
    if run_folder(run) and any(value for name, value in vars(flags).items() if name != "judge"):
        return replace(flags, tasks=Path(Material(run).config["tasks"])).load()
    return None
