"""`optimize`: SkillOpt on the train and selection splits, then the final test."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Checkpointer, Command

from openclaw_skill.agents import Agent, ModelAgent, resolve_agent
from openclaw_skill.bridge import blocking, in_thread
from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.graphs.publishing import new_skill
from openclaw_skill.graphs.result import Result
from openclaw_skill.graphs.running import Graph, drive
from openclaw_skill.graphs.skillopt.cases import Evidence
from openclaw_skill.graphs.skillopt.graph import skillopt_graph
from openclaw_skill.graphs.skillopt.settings import OptimizeSettings, Preset
from openclaw_skill.graphs.skillopt.spending import most_rollouts, smallest_budget
from openclaw_skill.graphs.skillopt.start import starting_skill
from openclaw_skill.graphs.verdict import prove, seen_by
from openclaw_skill.models import ModelLike, model_name
from openclaw_skill.rollouts import Json, Run, RunOptions
from openclaw_skill.skills import Skill, SkillsLike, load_skills
from openclaw_skill.skills.merging import with_free_name
from openclaw_skill.skills.saving import save_document
from openclaw_skill.tasks import TaskSet, TasksLike, load_tasks
from openclaw_skill.tasks.verifiers import normalise

REPORT_FORMAT = 1
Approver = Callable[[Json], Any]  # sync or async; returns True, False or a changed body


async def aoptimize(
    tasks: TasksLike,
    model: Any = None,
    *,
    agent: Any = None,
    optimizer: ModelLike | None = None,
    skill: SkillsLike = None,
    preset: Preset = "default",
    settings: OptimizeSettings | Mapping[str, Any] | None = None,
    seed: int = 0,
    evidence: Sequence[Evidence] = (),
    approve: Approver | None = None,
    checkpointer: Checkpointer = None,
    out: str | Path = "runs/optimize",
    **options: Unpack[RunOptions],
) -> Result:
    """Train `skill`, or a new one, for a model or agent, and judge it on the test split.

    The `optimizer` writes the edits, and is the model itself unless given. `settings` overrides the preset.
    `evidence` is more scored transcripts to reflect on. `approve` is asked about each update that passes.
    """
    chosen, target = OptimizeSettings.of(preset, settings), resolve_agent(model, agent)
    if (optimizer := optimizer or _own_model(model, target)) is None:
        raise InputError("this agent has no chat model to write edits with: name an optimizer")
    task_set, given = load_tasks(tasks), load_skills(skill)
    if len(given) > 1:
        raise InputError(f"optimize trains one skill, and was given {len(given)}: name one skill's folder")
    splits = task_set.for_learning(seed, seen_by([target], given))
    initial = starting_skill(given[0] if given else _blank_skill(splits, target), splits)
    evidence = _without_held_out(evidence, splits)

    async with Run(out, **options) as run:
        graph = skillopt_graph(
            run,
            splits.train,
            splits.val,
            target,
            optimizer,
            initial,
            settings=chosen,
            seed=seed,
            evidence=evidence,
            approval=approve is not None,
            checkpointer=checkpointer or (InMemorySaver() if approve else None),
        )
        config = {
            "tasks": splits.name,
            "splits": {
                name: [task.id for task in getattr(splits, name)] for name in ("train", "val", "test")
            },
            "optimizer": model_name(optimizer),
            "skill": run.store.add_skill(initial),
            "preset": preset,
            "settings": chosen.model_dump(),
            "seed": seed,
            "evidence": fingerprint([([m.text for m in e.messages], e.score, e.feedback) for e in evidence]),
            "approval": approve is not None,
        }
        run.begin("optimize", config, [target], splits)
        _reserve_and_estimate(run, chosen, splits)
        outcome = await _drive_with_approvals(run, graph, approve)
        best = run.store.skill(outcome["skill"])
        learned = given if best.content == initial.content else [best]
        stored = await prove(run, splits, [target], given, learned, outcome["stop_reason"])
        result = Result.from_stored(stored, run.store)
        _write_outputs(run, result.skills[0] if result.skills else initial)
        return result


optimize = blocking(aoptimize)


def _blank_skill(tasks: TaskSet, agent: Agent) -> Skill:
    """Under the name of one of the agent's own skills, it would be measured in that one's place."""
    return with_free_name(new_skill(tasks.name, tasks.train), {skill.name for skill in agent.own_skills()})


def _own_model(model: Any, target: Agent) -> ModelLike | None:
    candidates = (model, target.model if isinstance(target, ModelAgent) else None)
    return next((one for one in candidates if isinstance(one, str | BaseChatModel)), None)


def _without_held_out(evidence: Sequence[Evidence], tasks: TaskSet) -> list[Evidence]:
    """A production trace of a held-out task could carry its answer into the skill."""
    held_out = {f" {normalise(task.prompt)} " for task in (*tasks.val, *tasks.test)} if evidence else set()
    texts = (f" {normalise(' '.join(message.text for message in one.messages))} " for one in evidence)
    return [one for one, text in zip(evidence, texts, strict=True) if not any(p in text for p in held_out)]


def _reserve_and_estimate(run: Run, settings: OptimizeSettings, tasks: TaskSet) -> None:
    final_test, limit = 2 * len(tasks.test), run.budget.limit
    if limit < (least := final_test + smallest_budget(len(tasks.val) * settings.gate)):
        raise InputError(
            f"optimizing needs at least {least} rollouts, {final_test} of them for the final test;"
            f" the limit is {limit}"
        )
    run.budget.reserved = final_test
    most = final_test + most_rollouts(settings, len(tasks.train), len(tasks.val))
    pruning = (
        f", and up to {len(tasks.val)} to prune each kept edit" if settings.prune and most < limit else ""
    )
    run.say(
        f"Estimate: at most {min(most, limit):,} rollouts, {final_test} of them for the final test{pruning}"
    )


async def _drive_with_approvals(run: Run, graph: Graph, approve: Approver | None) -> Json:
    config: RunnableConfig = {"configurable": {"thread_id": run.store.job_id}}
    outcome = await drive(run, graph, {})
    while approve and (pending := outcome.get("__interrupt__")):
        answer = await in_thread(approve, pending[0].value)
        answer = await answer if inspect.isawaitable(answer) else answer
        if not isinstance(answer, bool | str):
            raise InputError(f"approve must return True, False or a changed body, not {answer!r:.40}")
        outcome = await graph.ainvoke(Command(resume={pending[0].id: answer}), config)
    return outcome


def _write_outputs(run: Run, best: Skill) -> None:
    """The paper's two files. They hold no timings, so a resumed run writes the same bytes."""
    updates = [
        {name: value for name, value in update.items() if name not in ("tokens", "seconds")}
        for update in run.store.records("update").values()
    ]
    proposals = list(run.store.records("proposal").values())
    report = json.dumps({"format": REPORT_FORMAT, "updates": updates, "proposals": proposals}, indent=2)
    save_document(best, run.store.folder / "best_skill.md")
    (run.store.folder / "edit_apply_report.json").write_text(report, encoding="utf-8")
