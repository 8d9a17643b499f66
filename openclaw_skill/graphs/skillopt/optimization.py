"""The two ways in: `optimize`, which ends with the final test, and the graph alone."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

from langgraph.types import Checkpointer

from openclaw_skill.agents import Agent, resolve_agent
from openclaw_skill.agents.resolve import AgentLike, chat_models
from openclaw_skill.bridge import blocking
from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.graphs.configured import configured
from openclaw_skill.graphs.jobs import Approver, arun_method
from openclaw_skill.graphs.method import Job
from openclaw_skill.graphs.result import Result
from openclaw_skill.graphs.running import Graph
from openclaw_skill.graphs.skillopt.cases import Evidence
from openclaw_skill.graphs.skillopt.folder import FolderOpt
from openclaw_skill.graphs.skillopt.method import SkillOpt
from openclaw_skill.graphs.skillopt.proposers import Proposer
from openclaw_skill.graphs.skillopt.settings import OptimizeSettings, Preset
from openclaw_skill.models import ModelLike
from openclaw_skill.rollouts import Run, RunOptions
from openclaw_skill.skills import Skill, SkillSet, SkillsLike, load_skills
from openclaw_skill.tasks import Task, TaskSet, TasksLike


@configured("optimize")
async def aoptimize(
    tasks: TasksLike,
    model: AgentLike | None = None,
    *,
    agent: AgentLike | None = None,
    optimizer: ModelLike | None = None,
    skill: SkillsLike = None,
    train: Sequence[str] = (),
    name: str | None = None,
    preset: Preset = "default",
    settings: OptimizeSettings | Mapping[str, object] | None = None,
    seed: int = 0,
    evidence: Sequence[Evidence] = (),
    proposers: Sequence[Proposer] = (),
    approve: Approver | None = None,
    checkpointer: Checkpointer = None,
    out: str | Path = "runs/optimize",
    **options: Unpack[RunOptions],
) -> Result:
    """Train a skill, a folder of them or a new one, and judge the result on the test split.

    Args:
        tasks: A file, a folder of splits, a benchmark checkout or `Task` objects.
        model: The model that attempts them.
        agent: A graph, function or `Agent` that attempts them instead, or an outside CLI that runs `model`.
        optimizer: The model that writes the edits, by default `model`.
        skill: The skill to start from, or a folder of them, which is trained inside the real selection.
        train: The skills that may change, by name, among `skill` or else the agent's own. By default, all.
        name: Of the new skill. By default the optimizer names it.
        preset: "default", or "paper" for the paper's procedure.
        settings: Values that override the preset's: see `OptimizeSettings`.
        seed: Sets the split, the batches and the optimizer's samples.
        evidence: More scored transcripts to reflect on.
        proposers: Proposal styles of your own, which join those of the settings.
        approve: Answers each update that passes the gate with True, False or a changed body.
        checkpointer: Lets a stopped job go on from its last step, where it would otherwise replay.
        out: The run folder.
        options: Limits, concurrency and sandbox: see `RunOptions`.
    """
    chosen, target = OptimizeSettings.of(preset, settings), resolve_agent(model, agent)
    if (optimizer := optimizer or next(iter(chat_models(model, agent)), None)) is None:
        raise InputError("this agent has no chat model to write edits with: name an optimizer")
    names, given = [train] if isinstance(train, str) else train, load_skills(skill)
    if names and not given:
        skill = given = SkillSet({own.name: own for own in target.own_skills()}.values())
    if name is not None and (given or names):
        raise InputError("name is for a new skill: one that you start from keeps its own")
    one = SkillOpt(
        optimizer, chosen, evidence, approve is not None, proposers=proposers, preset=preset, new_name=name
    )
    method = FolderOpt(one, names) if names or len(given) > 1 else one
    return await arun_method(
        method,
        tasks,
        target,
        skills=skill if isinstance(skill, str | Path) else given,  # `apply` writes back to a path
        seed=seed,
        approve=approve,
        checkpointer=checkpointer,
        out=out,
        **options,
    )


optimize = blocking(aoptimize)


def skillopt_graph(
    run: Run,
    train: Sequence[Task],
    val: Sequence[Task],
    agent: Agent,
    optimizer: ModelLike,
    skill: Skill,
    *,
    settings: OptimizeSettings | None = None,
    companions: Sequence[Skill] = (),
    max_rollouts: float | None = None,
    prefix: str = "",
    seed: int = 0,
    evidence: Sequence[Evidence] = (),
    proposers: Sequence[Proposer] = (),
    approval: bool = False,
    checkpointer: Checkpointer = None,
) -> Graph:
    """SkillOpt without the final test. It gives the best `skill`'s version, `stop_reason` and `rollouts`.

    Args:
        run: The open run that pays for it and stores it.
        train: The tasks to reflect on.
        val: The tasks of the gate.
        agent: What attempts them.
        optimizer: The model that writes the edits.
        skill: The skill to start from.
        settings: By default, those of the default preset.
        companions: Fixed skills that the agent gets too.
        max_rollouts: This graph's share of the run's budget.
        prefix: Starts the ids of its records.
        seed: Sets the batches and the optimizer's samples.
        evidence: More scored transcripts to reflect on.
        proposers: Proposal styles of your own, which join those of the settings.
        approval: Interrupt the graph at each update that passes the gate.
        checkpointer: Saves the state after each step.
    """
    if not (train and val):
        raise InputError("optimizing a skill needs train tasks and selection tasks")
    run.model(optimizer, "optimizer")
    method = SkillOpt(optimizer, settings or OptimizeSettings(), evidence, approval, companions, proposers)
    limit = math.inf if max_rollouts is None else max_rollouts
    # A share keeps its first limit, so graphs that differ must not have one name.
    share = run.budget.share(prefix + fingerprint(skill.version, seed, limit), limit)
    return Job(method, run, share, TaskSet(train, val), [agent], [skill], seed, prefix).graph(checkpointer)
