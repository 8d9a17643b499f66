"""SFT data, as standard rows of `messages` and `tools`: from a run, a file or memory."""

import json
import logging
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ToolMessage,
    convert_to_messages,
    convert_to_openai_messages,
)
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from openclaw_skill.agents.prompt import compose
from openclaw_skill.agents.skill_reader import READER, READER_SCHEMA, present_skills
from openclaw_skill.errors import InputError
from openclaw_skill.options import checked
from openclaw_skill.redaction import describe
from openclaw_skill.skills import SkillSet
from openclaw_skill.tasks import TaskSet, TasksLike
from openclaw_skill.tasks.history import is_history
from openclaw_skill.tasks.marks import folded
from openclaw_skill.tools import ALL_TOOLS, tool_schemas
from openclaw_skill.training.demonstrations import Demonstration, demonstrations
from openclaw_skill.training.material import Material, run_folder

logger = logging.getLogger(__name__)

Example = dict[str, Any]
Data = str | Path | Iterable[Mapping[str, Any]]


def load_examples(
    data: Data,
    *,
    tasks: TasksLike | None = None,
    without_skills: float = 0.0,
    seed: int = 0,
    tools: Sequence[BaseTool] = (),
    system_prompt: str = "",
) -> list[Example]:
    """From a run folder, a JSONL file or rows. The keywords but `tasks` apply to a run folder alone.

    It records the sandbox's tools only: give any others that the agent had, and `tasks` that bring their own.
    """
    material = Material(run_folder(data), tasks)
    return examples_of(data, material, without_skills, seed, tools, system_prompt)


def examples_of(
    data: Data,
    material: Material,
    without_skills: float,
    seed: int,
    tools: Sequence[BaseTool],
    system_prompt: str,
) -> list[Example]:
    if not 0 <= without_skills <= 1:
        raise InputError(f"without_skills is a share between 0 and 1, not {without_skills}")
    if material.run:
        found = demonstrations(material)
        bare = set(random.Random(seed).sample(range(len(found)), round(without_skills * len(found))))
        data = [
            _laid_out(replace(one, skills=SkillSet()) if number in bare else one, tools, system_prompt)
            for number, one in enumerate(found)
        ]
    elif isinstance(data, str | Path):
        if not (path := Path(data).expanduser()).is_file():
            raise InputError(f"there is no file or run folder {path}")
        data = _from_file(path)
    examples = [_checked(row, f"example {number}") for number, row in enumerate(data, 1)]
    if not material.run and material.splits_if_known:
        examples = _without_held_out(examples, material.splits)
    if not examples:
        raise InputError("there are no examples to train on")
    return examples


def _without_held_out(examples: list[Example], splits: TaskSet) -> list[Example]:
    """Rows have no task ids, so they are told by their requests."""
    held_out = {folded(task.prompt) for task in (*splits.val, *splits.test)}
    held_out -= {folded(task.prompt) for task in splits.train}  # such tasks differ in their files
    kept = [
        example
        for example in examples
        if held_out.isdisjoint(folded(str(m["content"])) for m in example["messages"] if m["role"] == "user")
    ]
    if left_out := len(examples) - len(kept):
        logger.warning("%d examples ask what a val or test task asks, and are left out.", left_out)
    return kept


class ExampleOptions(TypedDict, total=False):
    tasks: TasksLike | None
    without_skills: float
    seed: int
    tools: Sequence[BaseTool]
    system_prompt: str


@checked
def export_examples(data: Data, path: str | Path, **choices: Unpack[ExampleOptions]) -> int:
    """Write a JSONL file of `load_examples(data, **choices)` for any trainer. Returns its number of rows."""
    examples, path = load_examples(data, **choices), Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.writelines(json.dumps(example) + "\n" for example in examples)
    except FileExistsError:
        raise InputError(f"{path} exists: choose another name, or delete it") from None
    return len(examples)


def _from_file(path: Path) -> list[Example]:
    rows = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            rows += [json.loads(line)] if line.strip() else []
        except ValueError as error:
            raise InputError(f"{path}, line {number} is not JSON: {error}") from None
    return rows


def _laid_out(example: Demonstration, tools: Sequence[BaseTool], system_prompt: str) -> Example:
    """(T, S*, tau*), as our agent would have seen it."""
    own = {
        tool.name: convert_to_openai_tool(tool) for tool in (*example.own_tools, *tools, *example.own_tools)
    }
    sandbox = [name for name in example.tools if name in ALL_TOOLS and name not in own]
    used = {m.name for m in example.messages if isinstance(m, ToolMessage) and m.name and m.status != "error"}
    if unknown := sorted({*example.tools, *used} - {*sandbox, *own, READER}):
        names = ", ".join(unknown)
        raise InputError(f"task {example.task_id} used tools of its own ({names}): pass `tools` or `tasks`")
    schemas = dict(zip(sandbox, tool_schemas(sandbox), strict=True)) | own
    skill_text, needs_reader = present_skills(example.skills, opens_files=bool(sandbox), has_tools=bool(own))
    if needs_reader or READER in used:
        schemas.setdefault(READER, READER_SCHEMA)
    return {
        "messages": compose(skill_text, example.messages, system=system_prompt or example.system_prompt),
        "tools": [*schemas.values()],
    }


def _checked(row: Mapping[str, Any], name: str) -> Example:
    if not isinstance(row, Mapping) or not isinstance(row.get("messages"), list):
        raise InputError(f"{name} has no list of `messages`")
    try:
        messages = convert_to_messages(map(_completed, row["messages"]))
        turns = [_turn(message) for message in messages]
    except Exception as error:  # LangChain has no one error for a malformed message
        raise InputError(f"{name} has a message that cannot be read: {describe(error)}") from None
    if any(turn.get("weight", 0) != 0 for turn in turns):
        raise InputError(f"{name} gives a message a `weight` other than 0 or 1")
    trained = [n for n, turn in enumerate(turns) if turn["role"] == "assistant" and "weight" not in turn]
    if not trained or trained[0] == 0:
        raise InputError(f"{name} needs a prompt and, after it, an assistant message whose weight is not 0")
    try:
        tools = row.get("tools") or ()
        tools = [*map(convert_to_openai_tool, json.loads(tools) if isinstance(tools, str) else tools)]
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} has a tool that cannot be read: {describe(error)}") from None
    return {"messages": turns, "tools": tools}


def _completed(message: Any) -> Any:
    """Hugging Face's data sets leave out the ids of calls, and the text beside them. LangChain needs both."""
    if isinstance(message, Mapping) and message.get("role") == "tool":
        return {**message, "tool_call_id": message.get("tool_call_id") or ""}
    if isinstance(message, Mapping) and (calls := message.get("tool_calls")):
        return {"content": "", **message, "tool_calls": [{"id": "", **call} for call in calls]}
    return message


def _turn(message: BaseMessage) -> dict[str, Any]:
    """OpenAI's form, but with arguments as objects, which is how chat templates expect them."""
    turn: dict[str, Any] = convert_to_openai_messages(message)
    if isinstance(message, AIMessage):
        turn["content"] = str(message.text)
        if message.tool_calls:
            turn["tool_calls"] = [
                {"id": c["id"], "type": "function", "function": {"name": c["name"], "arguments": c["args"]}}
                for c in message.tool_calls
            ]
        if thought := message.additional_kwargs.get("reasoning_content"):
            turn["reasoning_content"] = thought
        if (weight := 0 if is_history(message) else message.additional_kwargs.get("weight")) not in (None, 1):
            turn["weight"] = weight
    return turn
