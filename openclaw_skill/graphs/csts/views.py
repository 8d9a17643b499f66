"""What the synthesizer and the judges are shown. It is cut only for a model whose window is too small."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel

from openclaw_skill.agents.equipment import Equipment
from openclaw_skill.errors import ContextOverflow
from openclaw_skill.models import Model
from openclaw_skill.rollouts import Rollout
from openclaw_skill.skills.tree import Step
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.reference import reference_of
from openclaw_skill.tasks.transcript import shorten

Reply = TypeVar("Reply", bound=BaseModel)

# Tokens of a transcript, for windows from 64k down to 4k. No other part has more characters than that.
_ROOMS = (24_000, 12_000, 6000, 3000, 1500, 750)
_FINISHED = "Another model did the later steps. The reward and the feedback are for the whole task."


async def ask(model: Model, view: Callable[[int], str], schema: type[Reply], max_tokens: int) -> Reply:
    """With the largest `view(room)` that fits. Few servers tell their window, but all refuse at no cost."""
    for room in _ROOMS[:-1]:
        with suppress(ContextOverflow):
            return await model.structured(view(room), schema, max_tokens=max_tokens)
    return await model.structured(view(_ROOMS[-1]), schema, max_tokens=max_tokens)


def quoted(text: str, characters: int | None = None) -> str:
    """As a JSON string, so that no text can pass for a part of the prompt."""
    return json.dumps(shorten(text, characters or len(text)), ensure_ascii=False)


def labelled(parts: Mapping[str, str], characters: int | None = None) -> str:
    """A line for each part that is not empty."""
    return "\n".join(f"{label}: {quoted(text, characters)}" for label, text in parts.items() if text)


def request_of(task: Task) -> str:
    return "\n\n".join(turn.prompt for turn in task.turns)


def spelled_out(task: Task, steps: Sequence[Step]) -> bool:
    """Whether the steps say all that the task says."""
    return task.prompt.split() == " ".join(step.prompt for step in steps).split()


def show_step(task: Task, steps: Sequence[Step], depth: int, room: int) -> str:
    """t_m, with the task that gives it its meaning and the steps that others will do."""
    if len(steps) == 1:
        return labelled({"Step": request_of(task)}, room)
    parts = {f"Step {depth + 1} of {len(steps)}": steps[depth].prompt, "The whole task": request_of(task)}
    if not spelled_out(task, steps):
        parts["Steps before it"] = " ".join(step.prompt for step in steps[:depth])
        parts["Steps after it"] = " ".join(step.prompt for step in steps[depth + 1 :])
    return labelled(parts, room)


def show_evidence(
    task: Task, step: Step, rollout: Rollout, messages: Sequence[BaseMessage], room: int
) -> str:
    """What the transcript lacks: the agent's equipment, what cost it marks, and what its author expected."""
    given = Equipment.of(messages)
    called = {call["name"] for m in messages if isinstance(m, AIMessage) for call in m.tool_calls}
    unused = [f"{tool}: {use}" for tool, use in given.tools.items() if tool.partition("(")[0] not in called]
    missed = [f"{criterion}: {mark:.2g}" for criterion, mark in rollout.details.items() if mark < 1]
    parts = {
        "Note": _FINISHED if step.reward == "finisher" else "",
        "Criteria short of full marks": "; ".join(missed),
        "The agent's system prompt": "\n".join(given.system_prompts),
        "Tools that it did not call": "\n".join(unused),
        "The task's reference, which no agent sees": reference_of(task),
    }
    return labelled(parts, room)
