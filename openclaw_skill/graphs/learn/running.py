"""`learn`: from arguments to a verdict."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from langgraph.types import Checkpointer

from openclaw_skill.agents import resolve_agent
from openclaw_skill.bridge import blocking
from openclaw_skill.graphs.csts import SearchSettings
from openclaw_skill.graphs.csts.collective import as_list, resolve_roles
from openclaw_skill.graphs.csts.running import begin
from openclaw_skill.graphs.learn.graph import learn_graph
from openclaw_skill.graphs.result import Result
from openclaw_skill.graphs.running import drive
from openclaw_skill.graphs.skillopt import OptimizeSettings
from openclaw_skill.graphs.verdict import seen_by
from openclaw_skill.models import ModelLike
from openclaw_skill.rollouts import Run, RunOptions
from openclaw_skill.skills import Library
from openclaw_skill.tasks import TasksLike, load_tasks
from openclaw_skill.tasks.splits import SHARES


async def alearn(
    tasks: TasksLike,
    models: Any,
    *,
    target: Any = None,
    optimizer: ModelLike | None = None,
    synthesizer: ModelLike | None = None,
    judges: Sequence[ModelLike] | None = None,
    agent: str | None = None,
    library: str | Path | Library | None = None,
    preset: str = "default",
    search: SearchSettings | Mapping[str, Any] | None = None,
    optimize: OptimizeSettings | Mapping[str, Any] | None = None,
    seed: int = 0,
    checkpointer: Checkpointer = None,
    out: str | Path = "runs/learn",
    **options: Unpack[RunOptions],
) -> Result:
    """Find skills on the train split, admit them on the selection split, and judge them on the test split.

    The skills are for `target` (one model or agent, or several), which is by default all of `models`.
    The last chat model in `models` is the default synthesizer and optimizer. `search` and `optimize`
    override the preset's settings. A `library` is reused, and gains the admitted skills.
    """
    task_set = load_tasks(tasks)
    searching, optimizing = SearchSettings.of(preset, search), OptimizeSettings.of(preset, optimize)
    agents, writer, judges = resolve_roles(models, agent, synthesizer or optimizer, judges, searching)
    targets = [] if target is None else [resolve_agent(model, agent) for model in as_list(target)]
    optimizer, splits = optimizer or writer, task_set.for_learning(seed, seen_by([*agents, *targets]))
    async with Run(out, **options) as run:
        config = {
            "splits": {name: [task.id for task in getattr(splits, name)] for name in SHARES},
            "optimizer": run.model(optimizer, "optimizer").name,
            "targets": {one.name: run.keys.of(one) for one in targets},
            "preset": preset,
            "settings": searching.model_dump(),
            "optimize": optimizing.model_dump(),
            "seed": seed,
        }
        for one in targets:
            one.register(run.models)
        shelf, known = begin(run, "learn", config, splits, list(splits), agents, writer, judges, library)
        graph = learn_graph(
            run, splits, agents, writer, judges, optimizer, targets=targets,
            search=searching, optimize=optimizing, library=known, seed=seed, checkpointer=checkpointer,
        )  # fmt: skip
        result = Result.from_stored((await drive(run, graph, {}))["result"], run.store)
        if shelf and result.skills:
            shelf.add(result.skills, origin=run.store.job_id, provenance={"run": str(out)})
        return result


learn = blocking(alearn)
