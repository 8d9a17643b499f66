"""`learn` and `learn_graph`: from arguments to the method."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

from langgraph.types import Checkpointer

from openclaw_skill.agents import Agent
from openclaw_skill.agents.resolve import AgentLike, AgentsLike, is_outside, resolve_agents
from openclaw_skill.bridge import blocking
from openclaw_skill.graphs.configured import configured
from openclaw_skill.graphs.csts import CSTS, SearchSettings
from openclaw_skill.graphs.jobs import Approver, arun_method, reserve
from openclaw_skill.graphs.learn.graph import Learn, LearnState
from openclaw_skill.graphs.method import Job, job_node
from openclaw_skill.graphs.result import Result
from openclaw_skill.graphs.running import Graph, with_context
from openclaw_skill.graphs.skillopt import OptimizeSettings, Proposer, SkillOpt
from openclaw_skill.graphs.verdict import prove
from openclaw_skill.models import ModelLike
from openclaw_skill.rollouts import Run, RunOptions
from openclaw_skill.skills import Library, Skill
from openclaw_skill.tasks import TaskSet, TasksLike


@configured("learn")
async def alearn(
    tasks: TasksLike,
    models: AgentsLike | None = None,
    *,
    target: AgentsLike | None = None,
    optimizer: ModelLike | None = None,
    synthesizer: ModelLike | None = None,
    judges: Sequence[ModelLike] | None = None,
    agent: AgentLike | None = None,
    library: str | Path | Library | None = None,
    name: str | None = None,
    preset: str = "default",
    search: SearchSettings | Mapping[str, object] | None = None,
    optimize: OptimizeSettings | Mapping[str, object] | None = None,
    proposers: Sequence[Proposer] = (),
    seed: int = 0,
    approve: Approver | None = None,
    checkpointer: Checkpointer = None,
    out: str | Path = "runs/learn",
    **options: Unpack[RunOptions],
) -> Result:
    """Find skills on the train split, admit them on the selection split, and judge them on the test split.

    Args:
        tasks: A file, a folder of splits, a benchmark checkout or `Task` objects.
        models: The models that search.
        target: Who the skills are for: by default, all that search.
        optimizer: Writes the edits. By default, the synthesizer.
        synthesizer: Writes the skills. By default, the optimizer, or else the last chat model.
        judges: Rate the skills. Naming them turns on CSN-Assess, for which the default is every chat model.
        agent: A graph, function or `Agent` that searches instead, or an outside CLI that runs the models.
        library: Skills to reuse. It gains those that are admitted.
        name: Of the new skill. If there are several, their names start with it.
        preset: "default", or "paper" for the papers' procedures.
        search: Overrides the preset's settings for CSTS.
        optimize: Overrides the preset's settings for SkillOpt.
        proposers: Proposal styles of your own, for SkillOpt.
        seed: Sets the split, the batches and the samples.
        approve: Is asked about each of SkillOpt's updates that passes the gate.
        checkpointer: Lets a stopped job go on from its last step, where it would otherwise replay.
        out: The run folder.
        options: Limits, concurrency and sandbox: see `RunOptions`.
    """
    csts = CSTS.of(
        models, agent, synthesizer or optimizer, judges, library, SearchSettings.of(preset, search)
    )
    settings = OptimizeSettings.of(preset, optimize)
    skillopt = SkillOpt(
        optimizer or csts.synthesizer, settings, approval=approve is not None, proposers=proposers
    )
    searchers = resolve_agents(models, agent)
    targets = searchers if target is None else resolve_agents(target, agent if is_outside(agent) else None)
    return await arun_method(
        Learn(csts, skillopt, searchers, new_name=name), tasks, targets,
        seed=seed, approve=approve, checkpointer=checkpointer, out=out, **options,
    )  # fmt: skip


learn = blocking(alearn)


def learn_graph(
    run: Run,
    tasks: TaskSet,
    agents: Sequence[Agent],
    synthesizer: ModelLike,
    judges: Sequence[ModelLike],
    optimizer: ModelLike,
    *,
    targets: Sequence[Agent] = (),
    search: SearchSettings | None = None,
    optimize: OptimizeSettings | None = None,
    library: Sequence[Skill] = (),
    seed: int = 0,
    approval: bool = False,
    checkpointer: Checkpointer = None,
) -> Graph:
    """`learn` with its final test, to stream, checkpoint or nest.

    Args:
        run: Holds the budget and the store.
        tasks: The three splits.
        agents: Those that search.
        synthesizer: Writes the skills.
        judges: Rate the skills.
        optimizer: Writes the edits.
        targets: Who the skills are for: by default, `agents`.
        search: The settings for CSTS.
        optimize: The settings for SkillOpt.
        library: Skills to reuse.
        seed: Sets the batches and the samples.
        approval: Interrupt the graph at each of SkillOpt's updates that passes the gate.
        checkpointer: Keeps the state after each step, of the nested methods too.
    """
    csts = CSTS(synthesizer, judges, (search or SearchSettings()).with_judges())
    skillopt = SkillOpt(optimizer, optimize or OptimizeSettings(), approval=approval)
    method = Learn(csts, skillopt, resolve_agents(agents))
    job = Job(method, run, run.budget, tasks, resolve_agents(targets or agents), library, seed)
    reserve(job)
    builder = method.graph().add_node("prove", job_node(_prove)).add_edge("admit", "prove")
    return with_context(builder.compile(checkpointer, name=method.name), method.prepare(job))


async def _prove(job: Job[Learn], state: LearnState) -> LearnState:
    learned = job.kept(state["skills"])
    return {"result": await prove(job.run, job.tasks, job.agents, (), learned, state["stop_reason"])}
