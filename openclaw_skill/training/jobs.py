"""`train_sft` and `train_csrl`. They check their input before they import torch."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Unpack

from langchain_core.tools import BaseTool

from openclaw_skill.errors import InputError
from openclaw_skill.graphs.configured import configured
from openclaw_skill.models import ModelLike
from openclaw_skill.models.local.source import locate
from openclaw_skill.options import checked
from openclaw_skill.rollouts import RunOptions
from openclaw_skill.sandboxes import SandboxProvider
from openclaw_skill.skills import SkillsLike
from openclaw_skill.tasks import TaskSet, TasksLike
from openclaw_skill.training.actor import Actor, AgentFactory
from openclaw_skill.training.curriculum import Curriculum
from openclaw_skill.training.examples import Data, examples_of
from openclaw_skill.training.material import HeldOut, Material, run_folder
from openclaw_skill.training.output import TrainResult
from openclaw_skill.training.plan import MemoryPlan
from openclaw_skill.training.recipe import CSRLOptions, CSRLRecipe, Recipe, SFTOptions, SFTRecipe

_RECIPES: dict[str, type[Recipe]] = {"sft": SFTRecipe, "csrl": CSRLRecipe}


class PlanOptions(SFTOptions, CSRLOptions, total=False):
    """The settings of either trainer."""


@configured("train.sft")
def train_sft(
    data: Data,
    model: str | Path,
    *,
    out: str | Path = "runs/sft",
    skills: Sequence[SkillsLike] = (),
    tasks: TasksLike | None = None,
    agent: AgentFactory | None = None,
    tools: Sequence[BaseTool] = (),
    system_prompt: str = "",
    judge: ModelLike | None = None,
    concurrency: int = 32,
    sandbox: str | SandboxProvider | None = None,
    network: bool = False,
    preset: str = "default",
    **settings: Unpack[SFTOptions],
) -> TrainResult:
    """Fine-tune on a run's verified rollouts of train tasks. The same call resumes.

    Args:
        data: The folder of any run, or rows of `messages` and `tools`, or a JSONL file of those.
        model: The Hugging Face id or folder to start from.
        out: The folder for checkpoints, then the trained model.
        skills: Skills or folders of them that the val and test tasks take turns at. By default the run's.
        tasks: The run's tasks, unless it read them from a path. A run folder holds no verifiers.
        agent: Builds your own graph from the chat model that is trained. By default our plain tool loop.
        tools: Those that the run's agent had besides the sandbox's and the tasks' own.
        system_prompt: That of the run's agent.
        judge: The model that grades rubrics.
        concurrency: Rollouts at once, in each process.
        sandbox: Where commands run: "local", "docker", "podman", "e2b" or a provider.
        network: Let sandboxes reach the network.
        preset: "default", or "paper" for none of our departures.
        settings: Changes to the preset: see `SFTOptions`.
    """
    recipe, actor = SFTRecipe.of(preset, settings), Actor(agent, tools, system_prompt)
    material = Material(run_folder(data), tasks, skills)
    examples = examples_of(data, material, recipe.without_skills, recipe.seed, tools, system_prompt)
    held_out = _held_out(material, recipe)
    _require_extras(recipe)
    from openclaw_skill.training.fitting import Build, Course, fit
    from openclaw_skill.training.rendering import Renderer
    from openclaw_skill.training.sft import SkillSFTTrainer

    def prepare(tokenizer: Any, window: int | None) -> tuple[int, Build]:
        renderer = Renderer(
            tokenizer, min(filter(None, (window, recipe.max_length)), default=None), recipe.thinking
        )
        rows = [renderer.rows(example, f"example {number}") for number, example in enumerate(examples, 1)]
        longest = max(len(row.tokens) for example in rows for row in example)
        return longest, lambda weights, planned, folder, _: SkillSFTTrainer(
            weights, tokenizer, rows, planned, folder
        )

    options: RunOptions = {
        "judge": judge,
        "concurrency": concurrency,
        "sandbox": sandbox,
        "network": network,
        "progress": False,
    }
    return fit(str(model), recipe, Course(examples, actor, options, held_out, material.run), out, prepare)


@configured("train.csrl")
def train_csrl(
    run: TasksLike,
    model: str | Path,
    *,
    out: str | Path = "runs/csrl",
    skills: Sequence[SkillsLike] = (),
    tasks: TasksLike | None = None,
    agent: AgentFactory | None = None,
    tools: Sequence[BaseTool] = (),
    system_prompt: str = "",
    judge: ModelLike | None = None,
    concurrency: int = 32,
    sandbox: str | SandboxProvider | None = None,
    network: bool = False,
    finisher: ModelLike | None = None,
    max_rollouts: int | None = None,
    preset: str = "default",
    **settings: Unpack[CSRLOptions],
) -> TrainResult:
    """Practise each subtask of a search, or each train task, under rival skills. The same call resumes.

    Args:
        run: The folder of any run, or else tasks.
        model: The Hugging Face id or folder to start from.
        out: The folder for checkpoints, then the trained model.
        skills: The rivals, in place of the run's. Each is a skill, or a folder of them to choose from.
        tasks: The run's tasks, unless it read them from a path. A run folder holds no verifiers.
        agent: Builds your own graph from the chat model that is trained. By default our plain tool loop.
        tools: Those that the run's agent had besides the sandbox's and the tasks' own.
        system_prompt: That of the run's agent.
        judge: The model that grades rubrics.
        concurrency: Rollouts at once, in each process.
        sandbox: Where commands run: "local", "docker", "podman", "e2b" or a provider.
        network: Let sandboxes reach the network.
        finisher: The model that finishes a task, to score a subtask that has no check of its own.
        max_rollouts: The most that are sampled to train on. Validation and the final test come on top.
        preset: "default", or "paper" for none of our departures.
        settings: Changes to the preset: see `CSRLOptions`.
    """
    recipe, actor = CSRLRecipe.of(preset, settings), Actor(agent, tools, system_prompt)
    material = Material(run, tasks, skills)
    exercises, held_out = material.exercises(finisher), _held_out(material, recipe)
    costs = [len(exercise.rivals) * recipe.rollouts_per_skill for exercise in exercises]
    if (recipe.rollouts_per_skill if recipe.baseline == "skill" else max(costs)) < 2:
        raise InputError("a group needs two rollouts to compare: raise rollouts_per_skill")
    curriculum = Curriculum(recipe, costs, max_rollouts)
    _require_extras(recipe)
    from openclaw_skill.training.csrl import CSRLTrainer
    from openclaw_skill.training.fitting import Build, Course, fit

    def prepare(tokenizer: Any, _: int | None) -> tuple[int, Build]:
        def build(weights: Any, planned: CSRLRecipe, folder: Path, sampler: Any) -> CSRLTrainer:
            return CSRLTrainer(
                weights, tokenizer, curriculum, partial(sampler.groups, exercises), planned, folder
            )

        return 0, build

    options: RunOptions = {
        "judge": judge,
        "concurrency": concurrency,
        "sandbox": sandbox,
        "network": network,
        "progress": False,
    }
    course = Course((exercises, judge, max_rollouts), actor, options, held_out, material.run)
    return fit(str(model), recipe, course, out, prepare)


@checked
def plan_training(
    stage: Literal["sft", "csrl"],
    model: str | Path,
    *,
    gpus: int | None = None,
    gpu_memory: float | None = None,
    preset: str = "default",
    **settings: Unpack[PlanOptions],
) -> MemoryPlan:
    """The memory that a job would take, from the model's configuration alone.

    Args:
        stage: Which trainer.
        model: A Hugging Face id, or a folder that has a config.json.
        gpus: How many share the job under FSDP. By default it is planned for this machine.
        gpu_memory: The GiB of each. By default this machine's GPU's, or else an H100's.
        preset: "default", or "paper" for none of our departures.
        settings: Changes to the preset, as that trainer takes them.
    """
    if stage not in _RECIPES:
        raise InputError(f"unknown stage {stage!r}: choose sft or csrl")
    recipe = _RECIPES[stage].of(preset, settings)
    _require("trl", "train")
    from openclaw_skill.training import footprint, planning, weights

    machine = planning.Machine.described(gpus, gpu_memory)
    shape = footprint.Shape.of(weights.configuration(locate(str(model).removeprefix("local:"))))
    samples = stage == "csrl" or bool(recipe.validate_every or recipe.final_test)
    return planning.plan(shape, recipe, machine, samples=samples)


def _held_out(material: Material, recipe: Recipe) -> HeldOut:
    if not (recipe.validate_every or recipe.final_test):
        return HeldOut(TaskSet())
    held_out = material.held_out()
    val, test, name = list(held_out.tasks.val), held_out.tasks.test, held_out.tasks.name
    val = (
        random.Random(0).sample(val, min(len(val), recipe.validation_tasks)) if recipe.validate_every else []
    )
    return replace(held_out, tasks=TaskSet(val=val, test=test if recipe.final_test else (), name=name))


def _require_extras(recipe: Recipe) -> None:
    _require("trl", "train")
    if recipe.sampler(on_gpu=False):
        _require("vllm", "vllm")


def _require(package: str, extra: str) -> None:
    if find_spec(package) is None:
        raise InputError(f"this needs the `{extra}` extra: pip install 'openclaw-skill[{extra}]'")
