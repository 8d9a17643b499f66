"""SFT data, as standard rows of `messages` and `tools`: from a search, a file or memory."""

import json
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
from openclaw_skill.graphs import csts
from openclaw_skill.options import checked
from openclaw_skill.redaction import describe
from openclaw_skill.rollouts import RunStore
from openclaw_skill.tools import ALL_TOOLS, tool_schemas
from openclaw_skill.training.borrowing import Borrower

Example = dict[str, Any]
Data = str | Path | Iterable[Mapping[str, Any]]


def load_examples(
    data: Data,
    *,
    without_skills: float = 0.0,
    seed: int = 0,
    tools: Sequence[BaseTool] = (),
    system_prompt: str = "",
) -> list[Example]:
    """From a search folder, a JSONL file or rows. The keywords apply to a search folder.

    It records the sandbox's tools only: give any others that the agent had, and its system prompt.
    """
    if not 0 <= without_skills <= 1:
        raise InputError(f"without_skills is a share between 0 and 1, not {without_skills}")
    if isinstance(data, str | Path):
        path = Path(data).expanduser()
        if path.is_file():
            data = _from_file(path)
        elif not path.exists():
            raise InputError(f"there is no file or search folder {path}")
        else:
            paths = _verified_paths(path, without_skills, seed)
            data = [_from_search(example, tools, system_prompt) for example in paths]
    examples = [_checked(row, f"example {number}") for number, row in enumerate(data, 1)]
    if not examples:
        raise InputError("there are no examples to train on")
    return examples


class ExampleOptions(TypedDict, total=False):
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


def _verified_paths(folder: Path, without_skills: float, seed: int) -> list[csts.Example]:
    with RunStore(folder) as store:
        found, borrower = csts.sft_examples(store), Borrower(store)
    if not found:
        raise InputError(f"{folder} holds no skill path that passed its task's verifier")
    bare = set(random.Random(seed).sample(range(len(found)), round(without_skills * len(found))))
    return [
        replace(
            example, skills=borrower.skills_for(example.task_id, () if number in bare else example.skills)
        )
        for number, example in enumerate(found)
    ]


def _from_search(example: csts.Example, tools: Sequence[BaseTool], system_prompt: str) -> Example:
    """(T, S*, tau*), laid out as our agent would have seen it."""
    own = {tool.name: convert_to_openai_tool(tool) for tool in tools}
    sandbox = [name for name in example.tools if name in ALL_TOOLS]
    used = {m.name for m in example.messages if isinstance(m, ToolMessage) and m.name and m.status != "error"}
    if unknown := sorted({*example.tools, *used} - {*sandbox, *own, READER}):
        raise InputError(f"task {example.task_id} used tools of its own ({', '.join(unknown)}): pass `tools`")
    schemas = dict(zip(sandbox, tool_schemas(sandbox), strict=True)) | own
    skill_text, needs_reader = present_skills(example.skills, opens_files=bool(sandbox), has_tools=bool(own))
    if needs_reader or READER in used:
        schemas.setdefault(READER, READER_SCHEMA)
    return {
        "messages": compose(skill_text, example.messages, system=system_prompt),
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
    if isinstance(messages[0] if messages else None, AIMessage) or all(m.type != "ai" for m in messages):
        raise InputError(f"{name} needs a prompt and, after it, an assistant message")
    if any(message.additional_kwargs.get("weight") not in (None, 1) for message in messages):
        raise InputError(f"{name} gives a message a `weight`, but all assistant turns are trained on alike")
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
    return turn
