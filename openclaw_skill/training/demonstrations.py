"""The verified rollouts of a run's train tasks: one for each task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool

from openclaw_skill.agents.equipment import Equipment
from openclaw_skill.bridge import run_sync
from openclaw_skill.errors import InputError
from openclaw_skill.graphs.csts import sft_examples
from openclaw_skill.rollouts import Rollout, RunStore
from openclaw_skill.skills import SkillSet
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.history import without_history
from openclaw_skill.training.borrowing import Borrower, without_answers
from openclaw_skill.training.material import Material


@dataclass(frozen=True)
class Demonstration:
    """(T, S*, tau*). The messages hold no skill text."""

    task_id: str
    skills: SkillSet
    messages: Sequence[BaseMessage]
    tools: Sequence[str]  # the names of those that the task gave
    own_tools: Sequence[BaseTool]  # of the task's environment
    system_prompt: str


def demonstrations(material: Material) -> list[Demonstration]:
    """A tree's stitched path where a search verified one, or else the task's latest full success."""
    assert material.run
    has_ids = material.is_search or "splits" in material.config  # any other run's tasks have yet to be split
    splits = material.splits_if_known if has_ids else material.splits
    tasks = {task.id: task for task in splits.train} if splits else {}
    with RunStore(material.run) as store:
        borrower = Borrower(store)
        found = {
            path.task_id: (borrower.skills_for(path.task_id, path.skills), path.messages, path.rollout)
            for path in sft_examples(store)
        }
        for rollout, messages in () if material.is_search else _successes(store, material, tasks):
            skills = without_answers(
                _prompt(messages, tasks.get(rollout.task_id)), map(store.skill, rollout.skills)
            )
            found.setdefault(rollout.task_id, (skills, messages, rollout.key))
        if not found:
            held = "" if has_ids else ". Test tasks are never trained on"
            raise InputError(
                f"{material.run} holds no rollout of a train task that passed its verifier{held}"
            )
        return [
            Demonstration(
                task_id,
                skills,
                messages,
                store.rollout(key).tools,
                run_sync(_environments_tools(tasks.get(task_id))),
                "".join(Equipment.of(store.messages(key)).system_prompts[:1]),
            )
            for task_id, (skills, messages, key) in sorted(found.items())
        ]


def _successes(
    store: RunStore, material: Material, tasks: dict[str, Task]
) -> Iterator[tuple[Rollout, list[BaseMessage]]]:
    """Without the tasks only ids are known, and another job in the folder may mean other tasks by them."""
    wanted = set(tasks or material.config.get("splits", {}).get("train", ()))
    for rollout in reversed([*store.rollouts(job_only=not tasks)]):
        is_held_out = "splits" in material.config and rollout.tags.get("split") in ("val", "test")
        is_whole = rollout.score == 1 and rollout.stop == "done" and not rollout.after
        if rollout.task_id not in wanted or is_held_out or not is_whole:
            continue
        task, messages = tasks.get(rollout.task_id), store.messages(rollout.key)
        requests = [message.text for message in messages if message.type == "human"]
        is_that_task = task is None or (task.prompt in requests and not any(t.fresh for t in task.turns))
        if is_that_task and any(message.type == "ai" for message in without_history(messages)):
            wanted.remove(rollout.task_id)
            yield rollout, messages


def _prompt(messages: Sequence[BaseMessage], task: Task | None) -> str:
    return (
        task.prompt
        if task
        else next(message.text for message in without_history(messages) if message.type == "human")
    )


async def _environments_tools(task: Task | None) -> Sequence[BaseTool]:
    if not (task and task.environment):
        return ()
    async with task.environment() as environment:
        return list(environment.tools)
