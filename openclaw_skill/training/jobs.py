"""`train_sft` and `train_csrl`. They check their input before they import torch."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any, Unpack

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from openclaw_skill.errors import InputError
from openclaw_skill.graphs.csts import TrainingLayer, training_layers
from openclaw_skill.models import ModelLike
from openclaw_skill.options import checked
from openclaw_skill.rollouts import RunOptions, RunStore
from openclaw_skill.sandboxes import SandboxProvider
from openclaw_skill.tasks import TasksLike
from openclaw_skill.training.borrowing import Borrower
from openclaw_skill.training.examples import Data, load_examples
from openclaw_skill.training.groups import GroupSampler
from openclaw_skill.training.output import TrainResult
from openclaw_skill.training.recipe import CSRLOptions, CSRLRecipe, SFTOptions, SFTRecipe


@checked
def train_sft(
    data: Data,
    model: str | Path,
    *,
    out: str | Path = "runs/sft",
    tools: Sequence[BaseTool] = (),
    system_prompt: str = "",
    preset: str = "default",
    **settings: Unpack[SFTOptions],
) -> TrainResult:
    """Fine-tune on a search's verified skill paths. The same call resumes.

    Args:
        data: A search's folder, or rows of `messages` and `tools`, or a JSONL file of those.
        model: The Hugging Face id or folder to start from.
        out: The folder for checkpoints, then the trained model.
        tools: Those that the search's agent had besides the sandbox's.
        system_prompt: That of the search's agent.
        preset: "default", or "paper" for none of our departures.
        settings: Changes to the preset: see `SFTOptions`.
    """
    recipe = SFTRecipe.of(preset, settings)
    examples = load_examples(
        data, without_skills=recipe.without_skills, seed=recipe.seed, tools=tools, system_prompt=system_prompt
    )
    _require("trl", "train")
    from openclaw_skill.training.fitting import fit
    from openclaw_skill.training.rendering import Renderer
    from openclaw_skill.training.sft import SkillSFTTrainer

    def build(weights: Any, tokenizer: Any, folder: Path) -> SkillSFTTrainer:
        window = getattr(weights.config.get_text_config(), "max_position_embeddings", None)
        renderer = Renderer(tokenizer, window, recipe.thinking)
        rows = [renderer.rows(example, f"example {number}") for number, example in enumerate(examples, 1)]
        return SkillSFTTrainer(weights, tokenizer, rows, recipe, folder)

    return fit(str(model), recipe, examples, out, build)


@checked
def train_csrl(
    run: str | Path,
    model: str | Path,
    *,
    out: str | Path = "runs/csrl",
    tasks: TasksLike | None = None,
    tools: Sequence[BaseTool] = (),
    system_prompt: str = "",
    finisher: ModelLike | None = None,
    judge: ModelLike | None = None,
    max_rollouts: int | None = None,
    concurrency: int = 32,
    sandbox: str | SandboxProvider | None = None,
    network: bool = False,
    preset: str = "default",
    **settings: Unpack[CSRLOptions],
) -> TrainResult:
    """Practise each subtask of a search under all of its candidate skills. The same call resumes.

    Args:
        run: The search's folder.
        model: The Hugging Face id or folder to start from.
        out: The folder for checkpoints, then the trained model.
        tasks: The search's tasks, unless it read them from a path. A run folder holds no verifiers.
        tools: Those that the search's agent had besides the sandbox's.
        system_prompt: That of the search's agent.
        finisher: The model that finishes a task, to score a subtask that has no check of its own.
        judge: The model that grades rubrics.
        max_rollouts: The job ends before the first batch that would exceed it.
        concurrency: Rollouts at once, in each process.
        sandbox: Where commands run: "local", "docker", "podman", "e2b" or a provider.
        network: Let sandboxes reach the network.
        preset: "default", or "paper" for none of our departures.
        settings: Changes to the preset: see `CSRLOptions`.
    """
    recipe = CSRLRecipe.of(preset, settings)
    layers = _load_layers(run, tasks, finisher)
    if max(len(layer.skills) for layer in layers) * recipe.rollouts_per_skill < 2:
        raise InputError("a group needs two rollouts to compare: raise rollouts_per_skill")
    if max_rollouts is not None:
        recipe = _within_budget(recipe, layers, max_rollouts)
    _require("trl", "train")
    if recipe.vllm:
        _require("vllm", "vllm")
    from openclaw_skill.training.csrl import CSRLTrainer
    from openclaw_skill.training.fitting import fit
    from openclaw_skill.training.policy import make_policy

    options: RunOptions = {"judge": judge, "concurrency": concurrency, "sandbox": sandbox, "network": network}

    def build(weights: Any, tokenizer: Any, folder: Path) -> CSRLTrainer:
        policy = make_policy(weights, tokenizer, recipe)
        sample = GroupSampler(layers, Path(run), policy, options, tools, system_prompt)
        return CSRLTrainer(weights, tokenizer, len(layers), sample, recipe, folder)

    return fit(
        str(model), recipe, (layers, judge, [*map(convert_to_openai_tool, tools)], system_prompt), out, build
    )


def _load_layers(run: str | Path, tasks: TasksLike | None, finisher: ModelLike | None) -> list[TrainingLayer]:
    with RunStore(run) as store:
        if not store.records("tree"):
            raise InputError(f"{run} is not the folder of a search")
        found, borrower = training_layers(store, tasks, finisher), Borrower(store)
    layers = [
        replace(layer, skills=skills)
        for layer in found
        if (skills := borrower.skills_for(layer.id.rpartition("/")[0], layer.skills))
    ]
    if not layers:
        raise InputError(f"no subtask in {run} has a skill that does not give away its solution")
    return layers


def _within_budget(recipe: CSRLRecipe, layers: Sequence[TrainingLayer], rollouts: int) -> CSRLRecipe:
    """Ends the job before the first batch that does not fit."""
    updates = recipe.updates_per_batch
    steps = recipe.max_steps or recipe.epochs * recipe.batches_per_epoch(len(layers)) * updates
    costs = (
        recipe.rollouts_per_skill * sum(len(layers[i].skills) for i in recipe.batch(number, len(layers)))
        for number in range(-(-steps // updates))
    )
    batches = len(list(takewhile(lambda spent: spent <= rollouts, accumulate(costs))))
    if not batches:
        raise InputError(f"one batch needs more than {rollouts} rollouts: allow more, or lower batch_size")
    return recipe.model_copy(update={"max_steps": min(steps, batches * updates)})


def _require(package: str, extra: str) -> None:
    if find_spec(package) is None:
        raise InputError(f"this needs the `{extra}` extra: pip install 'openclaw-skill[{extra}]'")
