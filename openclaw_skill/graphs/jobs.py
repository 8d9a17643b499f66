"""The one runner: resolve, open, estimate, reserve, name, drive, conclude."""

import inspect
import os
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, Unpack, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Checkpointer, Command

from openclaw_skill.agents.resolve import AgentLike, AgentsLike, chat_models, resolve_agents
from openclaw_skill.bridge import blocking, in_thread
from openclaw_skill.errors import InputError
from openclaw_skill.graphs.configured import configured
from openclaw_skill.graphs.dry_run import dry_run, likely_rollouts
from openclaw_skill.graphs.interruption import Interruption
from openclaw_skill.graphs.method import Job, Method
from openclaw_skill.graphs.verdict import seen_by
from openclaw_skill.rollouts import Json, Run, RunOptions
from openclaw_skill.rollouts.database import stand_in
from openclaw_skill.rollouts.progress import display_for
from openclaw_skill.skills import SkillsLike, load_skills
from openclaw_skill.tasks import TaskSet, TasksLike, load_tasks
from openclaw_skill.tasks.loading import with_user_model

R = TypeVar("R")
Approver = Callable[[Json], bool | str | Awaitable[bool | str]]


@configured("")
async def arun_method(
    method: Method[R],
    tasks: TasksLike | None = None,
    models: AgentsLike | None = None,
    *,
    agent: AgentLike | None = None,
    skills: SkillsLike = None,
    seed: int = 0,
    approve: Approver | None = None,
    checkpointer: Checkpointer = None,
    out: str | Path | None = None,
    **options: Unpack[RunOptions],
) -> R:
    """Run any method under a budget, in a run folder from which it resumes.

    Args:
        method: What to do. A `Learner` ends with a verdict from the test split.
        tasks: A file, a folder of splits, a benchmark checkout or `Task` objects. A method that makes no
            rollouts is given neither tasks nor anything to attempt them.
        models: One or more models that attempt the tasks.
        agent: A graph, function or `Agent` that attempts them instead, or an outside CLI that runs `models`.
        skills: The skills to start from, which are the baseline of a verdict.
        seed: Sets the split, and is the method's to use.
        approve: Answers each interrupt of the graph with True, False or a text.
        checkpointer: Lets a stopped job go on from its last step, where it would otherwise replay.
        out: The run folder, by default `runs/` and the method's name.
        options: Limits, concurrency and sandbox: see `RunOptions`.
    """
    has_rollouts = any(part is not None for part in (tasks, models, agent))
    agents, given = resolve_agents(models, agent) if has_rollouts else [], load_skills(skills)
    loaded = load_tasks(() if tasks is None else tasks) if has_rollouts else TaskSet()
    loaded = with_user_model(loaded, options.get("judge") or next(iter(chat_models(models, agent)), None))
    splits = method.split(loaded, seed, seen_by(agents, given))
    folder, sample = Path(out or Path("runs", method.name)), options.get("sample", 0)
    if (not (is_dry := options.get("dry_run", False)) and sample) or sample < 0:
        raise InputError("a sample is a number of tasks, 0 or more, for a dry run")
    async with AsyncExitStack() as stack:
        place = stack.enter_context(stand_in(folder)) if is_dry else folder
        run = await stack.enter_async_context(Run(place, **options))
        display = display_for(run.budget, options.get("progress"))
        run.observers += [display] if display else []
        counting = display.counting if display else nullcontext
        job = Job(method, run, run.budget, splits, agents, given, seed)
        final_test = reserve(job)
        config: Json = {"tasks": splits.name, "seed": seed, "given": job.keep(given)}
        if final_test:
            config["splits"] = {s: [task.id for task in getattr(splits, s)] for s in ("train", "val", "test")}
        run.begin(method.name, config | method.describe(job), agents, splits)
        if isinstance(skills, str | Path):
            _note_source(run, Path(skills).expanduser().resolve())
        working = method.prepare(job)
        if is_dry:
            with counting():
                return cast(R, await dry_run(job, working, sample))
        if final_test:
            if type(method).forecast is not Method.forecast:
                likely = likely_rollouts(job, working)
                run.say(f"Estimate: {likely} rollouts, {final_test} of them for the final test")
            working = replace(working, tasks=replace(working.tasks, test=()))
        interruption = Interruption(job)
        with counting(), interruption.watching():
            outcome = await _drive(working, checkpointer, approve)
        await interruption.offer(outcome)
        with counting():
            return await method.conclude(job, outcome)


run_method = blocking(arun_method)


def _note_source(run: Run, source: Path) -> None:
    """For `apply`. It is added once the job has its id, since projects and run folders move."""
    job = next(job for job in run.store.jobs() if job.id == run.store.job_id)
    places = {"source": str(source), "source_from_run": os.path.relpath(source, run.store.folder.resolve())}
    run.store.begin_job(job.id, job.kind, job.config | places)


def reserve(job: Job[Any]) -> int:
    """Refuse too small a budget, and keep back the final test's rollouts. Returns how many those are."""
    budget, final_test = job.run.budget, job.method.final_test(job)
    if budget.limit < (least := final_test + job.method.least_rollouts(job)):
        held = f", {final_test} of them for the final test" if final_test else ""
        raise InputError(
            f"{job.method.name} needs at least {least} rollouts{held}; the limit is {budget.limit}"
        )
    budget.reserved, budget.tested = final_test, {agent.name for agent in job.agents}
    return final_test


async def _drive(job: Job[Any], checkpointer: Checkpointer, approve: Approver | None) -> Json:
    """With an unfinished checkpoint, go on from there. Otherwise start over and replay.

    Every decision is a function of stored replies and rollouts, so only unfinished calls are made again.
    """
    graph, store = job.graph(InMemorySaver() if approve and not checkpointer else checkpointer), job.run.store
    # A thread of its own parts the graph from a calling graph's checkpoints, but also from its stream.
    thread = {} if graph.checkpointer is False else {"thread_id": store.job_id}
    config: RunnableConfig = {"configurable": thread}
    if graph.checkpointer and (await graph.aget_state(config)).next:
        job.run.restore_spending()
        outcome = await graph.ainvoke(None, config)
    else:
        if not isinstance(graph.checkpointer, bool | None):
            await graph.checkpointer.adelete_thread(store.job_id)
        store.clear_records()
        outcome = await graph.ainvoke({}, config)
    while pending := outcome.get("__interrupt__"):
        if approve is None:
            raise InputError(f"{job.method.name} stopped to ask a person: pass `approve`")
        answers = {question.id: await _ask(approve, question.value) for question in pending}
        outcome = await graph.ainvoke(Command(resume=answers), config)
    return outcome


async def _ask(approve: Approver, question: Json) -> bool | str:
    answer = await in_thread(approve, question)
    answer = await answer if inspect.isawaitable(answer) else answer
    if not isinstance(answer, bool | str):
        raise InputError(f"approve must return True, False or a changed body, not {answer!r:.40}")
    return answer
