"""`search`: CSTS from arguments to a result."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

from langgraph.types import Checkpointer

from openclaw_skill.agents import Agent
from openclaw_skill.bridge import blocking
from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.graphs.csts.collective import resolve_roles
from openclaw_skill.graphs.csts.export import load_trees, path_skills
from openclaw_skill.graphs.csts.graph import csts_graph
from openclaw_skill.graphs.csts.settings import SearchSettings
from openclaw_skill.graphs.result import Printable, describe_usage, lost_too_many
from openclaw_skill.graphs.running import drive
from openclaw_skill.graphs.saving import save_skills
from openclaw_skill.models import ModelLike
from openclaw_skill.rollouts import Json, Run, RunOptions
from openclaw_skill.skills import Library, SkillSet, merge_skills
from openclaw_skill.skills.provenance import shaped_by
from openclaw_skill.skills.tree import Tree
from openclaw_skill.tasks import Task, TaskSet, TasksLike, load_tasks
from openclaw_skill.tasks.splits import task_mark


@dataclass(frozen=True)
class SearchResult(Printable):
    """The skills are proposals: `learn` or `evaluate` shows whether they help on held-out tasks."""

    trees: list[Tree] = field(repr=False)
    skills: SkillSet
    stop_reason: str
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


async def asearch(
    tasks: TasksLike,
    models: Any,
    *,
    synthesizer: ModelLike | None = None,
    judges: Sequence[ModelLike] | None = None,
    agent: str | None = None,
    library: str | Path | Library | None = None,
    preset: str = "default",
    settings: SearchSettings | Mapping[str, Any] | None = None,
    seed: int = 0,
    checkpointer: Checkpointer = None,
    out: str | Path = "runs/search",
    **options: Unpack[RunOptions],
) -> SearchResult:
    """Grow a tree of skills for each train task, or for each task if they are not split.

    `models` are chat models, specs, graphs or functions. By default the last chat model among them
    is the synthesizer, and all of them judge. A `library` is reused, and then extended.
    """
    task_set, chosen = load_tasks(tasks), SearchSettings.of(preset, settings)
    agents, synthesizer, judges = resolve_roles(models, agent, synthesizer, judges, chosen)
    if not (train := task_set.unsplit or task_set.train):
        raise InputError(f"{task_set.name}: the train split is empty")
    async with Run(out, **options) as run:
        config = {"preset": preset, "settings": chosen.model_dump(), "seed": seed}
        shelf, known = begin(run, "search", config, task_set, train, agents, synthesizer, judges, library)
        graph = csts_graph(
            run, train, agents, synthesizer, judges,
            settings=chosen, library=known, seed=seed, checkpointer=checkpointer,
        )  # fmt: skip
        stopped = (await drive(run, graph, {})).get("stopped")
        trees = load_trees(run.store)
        stop_reason = stopped[0] if stopped else "every task was searched"
        _require_some_result(trees, stop_reason)

        prompts = {task.id: task.prompt for task in train}
        marks = {task.id: task_mark(task) for task in train}
        paths = {
            tree.task: [
                shaped_by(skill, map(marks.__getitem__, [tree.task, *_tested_on(tree)]))
                for skill in path_skills(run.store, tree, map(prompts.__getitem__, _tested_on(tree)))
            ]
            for tree in trees
        }
        skills = merge_skills(skill for path in paths.values() for skill in path)
        versions = save_skills(run.store, skills)
        if shelf:
            groups = ((path, {"run": str(out), "task": task_id}) for task_id, path in paths.items())
            shelf.add_groups(groups, origin=run.store.job_id)
        run.store.finish_job({"skills": versions, "stop_reason": stop_reason, "usage": run.budget.to_json()})
        return SearchResult(trees, skills, stop_reason, run.budget.to_json(), run.store.folder)


search = blocking(asearch)


def begin(
    run: Run,
    kind: str,
    config: Json,
    task_set: TaskSet,
    tasks: Sequence[Task],
    agents: Sequence[Agent],
    synthesizer: ModelLike,
    judges: Sequence[ModelLike],
    library: str | Path | Library | None,
) -> tuple[Library | None, SkillSet]:
    """Name a job that searches. Returns its library, and the skills there before this job added any."""
    shelf = Library(library) if isinstance(library, str | Path) else library
    if shelf:
        shelf.add(())  # a library that cannot be written is refused now, not once the work is paid for
    roles = {
        "tasks": task_set.name,
        "synthesizer": run.model(synthesizer, "synthesizer").name,
        "judges": [run.model(judge, "judge").name for judge in judges],
        "library": shelf and str(shelf.folder),
    }
    run.begin(kind, {**roles, **config}, agents, tasks)
    return shelf, shelf.skills(shelf.revision_before(run.store.job_id)) if shelf else SkillSet()


def _require_some_result(trees: Sequence[Tree], stop_reason: str) -> None:
    layers = [layer for tree in trees for layer in tree.layers]
    if all(layer.best_reward is None for layer in layers):
        raise FatalError(f"no task could be searched: {trees[0].reason if trees else stop_reason}")
    nodes = [node for layer in layers for node in layer.nodes if node.origin != "none"]
    if nodes and not any(node.skill for node in nodes) and all(tree.status != "verified" for tree in trees):
        raise FatalError(f"the synthesizer wrote no skill: {nodes[0].error}")


def _tested_on(tree: Tree) -> list[str]:
    return sorted({trial.task for link in tree.path for trial in tree.node(link.node).trials})
