"""`search`: CSTS from arguments to a result."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, Unpack

from langgraph.types import Checkpointer

from openclaw_skill.agents import Agent
from openclaw_skill.agents.resolve import (
    AgentLike,
    AgentsLike,
    as_list,
    chat_models,
    is_outside,
    resolve_agents,
)
from openclaw_skill.bridge import blocking
from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.graphs.configured import configured
from openclaw_skill.graphs.csts.collective import Searcher
from openclaw_skill.graphs.csts.export import load_trees, path_skills
from openclaw_skill.graphs.csts.forecast import searching
from openclaw_skill.graphs.csts.graph import search_graph
from openclaw_skill.graphs.csts.settings import SearchSettings
from openclaw_skill.graphs.forecast import Forecast, Outlook
from openclaw_skill.graphs.jobs import arun_method
from openclaw_skill.graphs.method import Builder, Job, M, StopReason
from openclaw_skill.graphs.naming import name_record, named
from openclaw_skill.graphs.result import Printable, describe_usage, lost_too_many
from openclaw_skill.graphs.running import Graph
from openclaw_skill.graphs.saving import save_skills
from openclaw_skill.models import ModelLike
from openclaw_skill.rollouts import Json, Run, RunOptions
from openclaw_skill.skills import Library, Skill, SkillSet, merge_skills
from openclaw_skill.skills.provenance import shaped_by
from openclaw_skill.skills.tree import Tree
from openclaw_skill.tasks import Task, TaskSet, TasksLike
from openclaw_skill.tasks.splits import task_mark


@dataclass(frozen=True)
class SearchResult(Printable):
    """The skills are proposals: `learn` or `evaluate` shows whether they help on held-out tasks."""

    trees: list[Tree] = field(repr=False)
    skills: SkillSet
    stop_reason: StopReason
    usage: Json
    out: Path

    @property
    def incomplete(self) -> bool:
        return lost_too_many(self.usage["outages"], self.usage["rollouts"])

    def to_json(self) -> Json:
        trees = [tree.model_dump(include={"task", "status", "reason", "score"}) for tree in self.trees]
        return {**vars(self), "trees": trees, "skills": str(self.out / "skills"), "out": str(self.out)}

    def __str__(self) -> str:
        counts = Counter(tree.status for tree in self.trees)
        lines = [
            f"{len(self.trees)} trees: {', '.join(f'{n} {status}' for status, n in counts.most_common())}",
            *(f"  {tree.task}: {tree.reason}" for tree in self.trees if tree.reason),
            f"skills: {len(self.skills)} (in {self.out / 'skills'})",
            f"cost: {describe_usage(self.usage)}",
            f"stopped: {self.stop_reason}",
        ]
        return "\n".join(lines)


@dataclass(frozen=True)
class CSTS(Searcher[SearchResult]):
    """Grows a tree for each of a job's train tasks with its agents, and reuses its skills."""

    name = "search"
    new_name: str | None = None

    @classmethod
    def of(
        cls,
        models: AgentsLike | None,
        agent: AgentLike | None,
        synthesizer: ModelLike | None,
        judges: Sequence[ModelLike] | None,
        library: str | Path | Library | None,
        settings: SearchSettings,
    ) -> Self:
        """From the arguments of `search` and `learn`."""
        given, chats = as_list(models), chat_models(models, agent)
        if not given and agent is None:
            raise InputError("give at least one model")
        if (len(given) < 2 or not (agent is None or is_outside(agent))) and not settings.self_samples:
            raise InputError(
                "the paper's search needs at least two models: add one, or use the default preset"
            )
        if synthesizer is None and not chats:
            raise InputError("none of the agents is a chat model, so name a synthesizer")
        synthesizer = chats[-1] if synthesizer is None else synthesizer
        settings = settings if judges is None else settings.with_judges()
        judges = (chats or [synthesizer]) if judges is None else as_list(judges)
        return cls(
            synthesizer, judges, settings, Library(library) if isinstance(library, str | Path) else library
        )

    def split(self, tasks: TaskSet, seed: int, seen: Set[str]) -> TaskSet:
        if not (train := tasks.unsplit or tasks.train):
            raise InputError(f"{tasks.name}: the train split is empty")
        return TaskSet(train, name=tasks.name)

    def describe(self, job: Job[Any]) -> Json:
        if self.library:
            self.library.add(())  # one that cannot be written is refused now, not once the work is paid for
        return {
            "synthesizer": job.run.model(self.synthesizer, "synthesizer").name,
            "judges": [job.run.model(judge, "judge").name for judge in self.judges],
            "library": self.library and str(self.library.folder),
            "settings": self.settings.model_dump(),
            **name_record(self.new_name),
        }

    def prepare(self, job: Job[M]) -> Job[M]:
        """With the library's skills from before this job, so that a replay does not find its own."""
        if not self.library:
            return job
        return replace(job, skills=self.library.skills(self.library.revision_before(job.run.store.job_id)))

    def forecast(self, job: Job[Self], outlook: Outlook) -> Forecast:
        return searching(job, job.tasks.train, outlook)

    def graph(self) -> Builder:
        return search_graph()

    async def conclude(self, job: Job[Self], outcome: Json) -> SearchResult:
        store, trees = job.run.store, load_trees(job.run.store)
        stop_reason = StopReason(next(iter(outcome["stopped"]), StopReason.SEARCHED))
        _require_some_result(trees, stop_reason)

        prompts = {task.id: task.prompt for task in job.tasks.train}
        marks = {task.id: task_mark(task) for task in job.tasks.train}
        paths = {
            tree.task: [
                shaped_by(skill, map(marks.__getitem__, [tree.task, *_tested_on(tree)]))
                for skill in path_skills(store, tree, map(prompts.__getitem__, _tested_on(tree)))
            ]
            for tree in trees
        }
        skills = named(merge_skills(skill for path in paths.values() for skill in path), self.new_name)
        versions, usage = save_skills(store, skills), job.run.budget.to_json()
        if self.library:
            groups = ((path, {"run": str(store.folder), "task": task}) for task, path in paths.items())
            self.library.add_groups(groups, origin=store.job_id)
        store.finish_job({"skills": versions, "stop_reason": stop_reason, "usage": usage})
        return SearchResult(trees, skills, stop_reason, usage, store.folder)


def csts_graph(
    run: Run,
    tasks: Sequence[Task],
    agents: Sequence[Agent],
    synthesizer: ModelLike,
    judges: Sequence[ModelLike],
    *,
    settings: SearchSettings | None = None,
    siblings: Sequence[Task] = (),
    library: Sequence[Skill] = (),
    seed: int = 0,
    checkpointer: Checkpointer = None,
) -> Graph:
    """The search as a graph to invoke, stream or nest. It ends with `trees`: the ids of the tasks searched.

    Args:
        run: Holds the budget, the rollouts and the trees.
        tasks: Each gets a tree.
        agents: They attempt each step, and try each other's skills.
        synthesizer: The model that splits tasks and writes skills.
        judges: The models that mark skills.
        settings: By default those of the default preset.
        siblings: Further tasks that transfer may be measured on.
        library: Skills to try on a step before it is searched.
        seed: Sets which siblings are taken.
        checkpointer: Saves each step of the graph.
    """
    method = CSTS(synthesizer, judges, (settings or SearchSettings()).with_judges(), siblings=siblings)
    return Job(method, run, run.budget, TaskSet(tasks), resolve_agents(list(agents)), library, seed).graph(
        checkpointer
    )


@configured("search")
async def asearch(
    tasks: TasksLike,
    models: AgentsLike | None = None,
    *,
    synthesizer: ModelLike | None = None,
    judges: Sequence[ModelLike] | None = None,
    agent: AgentLike | None = None,
    library: str | Path | Library | None = None,
    name: str | None = None,
    preset: str = "default",
    settings: SearchSettings | Mapping[str, object] | None = None,
    seed: int = 0,
    checkpointer: Checkpointer = None,
    out: str | Path = "runs/search",
    **options: Unpack[RunOptions],
) -> SearchResult:
    """Grow a tree of skills for each train task, or for each task if they are not split.

    Args:
        tasks: A file, a folder of splits, a benchmark checkout or `Task` objects.
        models: The chat models, specs, graphs or functions that attempt the tasks.
        synthesizer: The model that splits tasks and writes skills, by default the last chat model.
        judges: The models that mark skills. Naming them turns on CSN-Assess, for which the default is
            every chat model.
        agent: An outside CLI that runs `models`, or a graph, function or `Agent` that attempts the tasks
            while `models` only write and judge.
        library: A library whose skills are reused, and which gets the new ones.
        name: Of the new skill. If there are several, their names start with it.
        preset: "default" or "paper".
        settings: Changes to the preset: see `SearchSettings`.
        seed: Sets which siblings transfer is measured on.
        checkpointer: Lets a stopped search go on from its last step, where it would otherwise replay.
        out: The run folder.
        options: Limits, concurrency and sandbox: see `RunOptions`.
    """
    method = CSTS.of(models, agent, synthesizer, judges, library, SearchSettings.of(preset, settings))
    method = replace(method, new_name=name)
    return await arun_method(
        method, tasks, models, agent=agent, seed=seed, checkpointer=checkpointer, out=out, **options
    )


search = blocking(asearch)


def _require_some_result(trees: Sequence[Tree], stop_reason: str) -> None:
    layers = [layer for tree in trees for layer in tree.layers]
    if all(layer.best_reward is None for layer in layers):
        raise FatalError(f"no task could be searched: {trees[0].reason if trees else stop_reason}")
    nodes = [node for layer in layers for node in layer.nodes if node.origin != "none"]
    if nodes and not any(node.skill for node in nodes) and all(tree.status != "verified" for tree in trees):
        raise FatalError(f"the synthesizer wrote no skill: {nodes[0].error}")


def _tested_on(tree: Tree) -> list[str]:
    return sorted({trial.task for link in tree.path for trial in tree.node(link.node).trials})
