"""`openclaw-skill train`: weights from a search's stored rollouts."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import fields
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from openclaw_skill.cli.common import JsonFlag, Preset, RunFolder, TaskFlags, parse_settings, show
from openclaw_skill.errors import InputError

app = Typer(help="Train a model on a search: SFT, then CSRL.", no_args_is_help=True)

Data = Annotated[
    Path, Argument(metavar="RUN", help="A search folder, or a JSONL file of messages and tools.")
]
Base = Annotated[str, Option(metavar="HUB_ID_OR_FOLDER", help="The model to start from.")]
Out = Annotated[Path, Option(metavar="DIR", help="For checkpoints, then the trained model.")]
Rate = Annotated[float | None, Option(metavar="RATE", help="The peak learning rate.")]
Epochs = Annotated[int | None, Option(metavar="N", help="Passes over the data.")]
Steps = Annotated[int | None, Option(metavar="N", help="Updates, in place of --epochs.")]
Batch = Annotated[int | None, Option(metavar="N", help="Examples or subtasks an update, over all GPUs.")]
Lora = Annotated[int | None, Option(metavar="RANK", help="Train a LoRA adapter, merged when saved.")]
Bare = Annotated[float | None, Option(metavar="SHARE", help="Of examples that leave out their skills.")]
Column = Annotated[str | None, Option(metavar="NAME", help="For --tasks, as in `search`.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Any other setting, such as trainer_args.report_to=wandb."),
]


@app.command()
def sft(
    run: Data,
    model: Base,
    out: Out = Path("runs/sft"),
    learning_rate: Rate = None,
    epochs: Epochs = None,
    max_steps: Steps = None,
    batch_size: Batch = None,
    lora_rank: Lora = None,
    without_skills: Bare = None,
    preset: Preset = "default",
    settings: Settings = None,
    as_json: JsonFlag = False,
) -> None:
    """Fine-tune on the verified skill paths. The same command resumes."""
    arguments = dict(locals())
    from openclaw_skill.training import SFTRecipe, train_sft

    _train(train_sft, SFTRecipe, **arguments)


@app.command()
def csrl(
    run: RunFolder,
    model: Base,
    out: Out = Path("runs/csrl"),
    learning_rate: Rate = None,
    epochs: Epochs = None,
    max_steps: Steps = None,
    batch_size: Batch = None,
    lora_rank: Lora = None,
    rollouts_per_skill: Annotated[int | None, Option(metavar="G", help="For each subtask.")] = None,
    vllm: Annotated[str | None, Option(metavar="colocate|URL", help="Sample through vLLM.")] = None,
    tasks: Annotated[Path | None, Option(metavar="PATH", help="In place of the search's.")] = None,
    question_column: Column = None,
    answer_column: Column = None,
    answers_column: Column = None,
    context_column: Column = None,
    id_column: Column = None,
    verifier: Annotated[str | None, Option(metavar="NAME", help="For --tasks, as in `search`.")] = None,
    no_judge: Annotated[bool, Option("--no-judge", help="For --tasks, as in `search`.")] = False,
    task_skills: Annotated[bool, Option("--task-skills", help="For --tasks, as in `search`.")] = False,
    finisher: Annotated[str | None, Option(metavar="SPEC", help="Finishes a task to score a step.")] = None,
    judge: Annotated[str | None, Option(metavar="SPEC", help="The model that grades rubrics.")] = None,
    max_rollouts: Annotated[int | None, Option(metavar="N", help="Stop before a batch exceeds it.")] = None,
    concurrency: Annotated[int, Option(metavar="N", help="Rollouts at once, in each process.")] = 32,
    sandbox: Annotated[str | None, Option(metavar="NAME", help="local, docker, podman or e2b.")] = None,
    network: Annotated[bool, Option("--network", help="Let sandboxes reach the network.")] = False,
    preset: Preset = "default",
    settings: Settings = None,
    as_json: JsonFlag = False,
) -> None:
    """Reinforce on each subtask, comparing rollouts across its skills. The same command resumes."""
    arguments = dict(locals())
    from openclaw_skill.training import CSRLRecipe, train_csrl

    flags = {field.name: arguments.pop(field.name) for field in fields(TaskFlags)}
    if not tasks and any(value for name, value in flags.items() if name != "judge"):
        raise InputError("the column and verifier flags need --tasks")
    _train(
        train_csrl, CSRLRecipe, tasks=TaskFlags(**flags).load() if tasks else None, judge=judge, **arguments
    )


@app.command()
def export(
    run: RunFolder,
    file: Annotated[Path, Argument(help="The JSONL file to write.")],
    without_skills: Bare = None,
) -> None:
    """Write the SFT examples as a data set of messages and tools."""
    from openclaw_skill.training import export_examples

    count = export_examples(run, file, without_skills=without_skills or 0)
    show(False, None, f"Wrote {count} examples to {file}")


@app.command()
def fsdp_config() -> None:
    """Print an `accelerate launch` configuration for 8 GPUs."""
    print(files("openclaw_skill").joinpath("training/fsdp.yaml").read_text(encoding="utf-8"), end="")


def _train(
    train: Callable[..., Any],
    recipe: Any,
    run: Path,
    settings: list[str] | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    given = {name: value for name, value in arguments.items() if value is not None}
    overrides = parse_settings(settings)
    if unknown := overrides.keys() - recipe.model_fields.keys():
        raise InputError(f"there is no setting {min(unknown)}: choose from {', '.join(recipe.model_fields)}")
    with redirect_stdout(sys.stderr):
        result = train(run, **given | overrides)
    if os.environ.get("RANK", "0") == "0":
        show(as_json, result.to_json(), result)
