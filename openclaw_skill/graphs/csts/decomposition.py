"""Complex task decomposition, T -> (t_1, ..., t_M), and each subtask as a task that can be run."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel, Field, create_model

from openclaw_skill.agents.model_agent import ModelAgent
from openclaw_skill.errors import Unscorable
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.graphs.csts.rewards import Finished, Judged
from openclaw_skill.graphs.csts.settings import SearchSettings
from openclaw_skill.graphs.csts.views import ask, quoted, spelled_out
from openclaw_skill.graphs.running import prompt
from openclaw_skill.models import Model, ModelLike
from openclaw_skill.skills.tree import Step
from openclaw_skill.tasks import Task, Verifier

logger = logging.getLogger(__name__)

_LISTED_FILES = 40


class Planned(BaseModel):
    name: str = Field(min_length=1)
    instruction: str = Field(min_length=1)
    done_when: str = Field(min_length=1)


def step_names(task: Task) -> list[str]:
    """Of the author's own steps."""
    return [subtask.name for subtask in task.subtasks] if can_be_split(task) else []


def verifiers_of(task: Task) -> str:
    return fingerprint(task.verifier, task.answers, [subtask.verifier for subtask in task.subtasks])


def most_steps(task: Task, settings: SearchSettings) -> int:
    plain_question = task.answers and not task.needs_sandbox
    return len(step_names(task)) or (settings.max_steps if can_be_split(task) and not plain_question else 1)


async def decompose(task: Task, model: Model, settings: SearchSettings) -> list[Step]:
    """The author's subtasks, or else the model's. A task that is not split is its own single step."""
    names = step_names(task)
    if len(names) > 1:
        return authored_steps(task, settings)
    planned = await _plan(task, model, settings.max_steps) if most_steps(task, settings) > 1 else []
    if len(planned) < 2:
        return [Step(name="".join(names) or task.family, prompt=task.prompt, reward="checker")]
    return [
        _step(task, step.name, step.instruction, step.done_when, step is planned[-1], settings)
        for step in planned
    ]


def authored_steps(task: Task, settings: SearchSettings) -> list[Step]:
    last = len(task.subtasks)
    return [
        _step(
            task, part.name, part.prompt, part.prompt, part.verifier is not None or number == last, settings
        )
        for number, part in enumerate(task.subtasks, 1)
    ]


def step_task(task: Task, steps: Sequence[Step], depth: int, model: ModelLike) -> Task:
    """Subtask `depth` of a task. Its verifier gives the subtask's reward, with `model` if it needs one."""
    if len(steps) == 1:
        return task
    step = steps[depth]
    verifier: Verifier
    if step.reward == "judge":
        verifier = Judged(tuple(step.criteria), model)
    elif own := task.subtasks and task.subtasks[depth].verifier:
        verifier = own
    else:
        remaining = tuple(later.prompt for later in steps[depth + 1 :])
        verifier = Finished(task, remaining, ModelAgent(model) if remaining else None)
    if spelled_out(task, steps):
        request = step.prompt
    else:
        request = prompt(
            __package__, "next_step" if depth else "first_step", task=task.prompt, step=step.prompt
        )
    return replace(
        task,
        id=f"{task.id}/{depth + 1}",
        prompt=request,
        verifier=verifier,
        subtasks=(),
        pictures=() if depth else task.pictures,
        max_turns=max(1, task.max_turns - len(steps) + 1),
    )


def can_be_split(task: Task) -> bool:
    """A game cannot be forked, and a conversation's later turns cannot be moved."""
    return not (task.environment or task.followups or task.conversation or task.unrunnable)


def _step(task: Task, name: str, text: str, done_when: str, checked: bool, settings: SearchSettings) -> Step:
    if checked:
        return Step(name=name, prompt=text, reward="checker")
    # Without a workspace the tools are the agent's own, so no other model could finish its work.
    if settings.finisher and task.needs_sandbox:
        return Step(name=name, prompt=text, reward="finisher")
    return Step(name=name, prompt=text, reward="judge", criteria=[f"This step is done: {done_when}"])


async def _plan(task: Task, model: Model, most: int) -> list[Planned]:
    schema = create_model("Plan", steps=(list[Planned], Field(min_length=1, max_length=most)))
    files = json.dumps(sorted(task.files)[:_LISTED_FILES], ensure_ascii=False)

    def view(room: int) -> str:
        return prompt(__package__, "decompose", most=most, task=quoted(task.prompt, 3 * room), files=files)

    try:
        plan = await ask(model, view, schema, max_tokens=100 * most)
        return [Planned(**step) for step in plan.model_dump()["steps"]]
    except Unscorable as error:
        logger.warning("Task %s is searched as one step: %s", task.id, error)
        return []
