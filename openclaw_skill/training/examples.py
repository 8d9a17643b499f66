"""SFT data, as standard rows of `messages` and `tools`: from a search, a file or memory."""

import json
import random
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages, convert_to_openai_messages
from langchain_core.utils.function_calling import convert_to_openai_tool

from openclaw_skill.agents.prompt import compose, render_skills
from openclaw_skill.errors import InputError
from openclaw_skill.graphs.csts import sft_examples
from openclaw_skill.redaction import describe
from openclaw_skill.rollouts import RunStore
from openclaw_skill.sandboxes.base import SKILLS_DIR
from openclaw_skill.tools import tool_schemas

Example = dict[str, Any]
Data = str | Path | Iterable[Mapping[str, Any]]


def load_examples(data: Data, *, without_skills: float = 0.0, seed: int = 0) -> list[Example]:
    """From a search folder, a JSONL file or rows. The keywords apply to a search folder."""
    if isinstance(data, str | Path):
        path = Path(data).expanduser()
        data = _from_file(path) if path.is_file() else _from_search(path, without_skills, seed)
    examples = [_checked(row, f"example {number}") for number, row in enumerate(data, 1)]
    if not examples:
        raise InputError("there are no examples to train on")
    return examples


def export_examples(data: Data, path: str | Path, *, without_skills: float = 0.0) -> int:
    """Write a JSONL file that TRL and other trainers read. Returns the number of examples."""
    examples, path = load_examples(data, without_skills=without_skills), Path(path).expanduser()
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


def _from_search(folder: Path, without_skills: float, seed: int) -> list[Example]:
    with RunStore(folder) as store:
        found = sft_examples(store)
    if not found:
        raise InputError(f"{folder} holds no skill path that passed its task's verifier")
    bare = set(random.Random(seed).sample(range(len(found)), round(without_skills * len(found))))
    examples = []
    for number, example in enumerate(found):
        skills = () if number in bare else example.skills
        text = render_skills(skills, files_at=SKILLS_DIR if example.tools else None)
        examples.append({"messages": compose(text, example.messages), "tools": tool_schemas(example.tools)})
    return examples


def _checked(row: Mapping[str, Any], name: str) -> Example:
    if not isinstance(row, Mapping) or not isinstance(row.get("messages"), list):
        raise InputError(f"{name} has no list of `messages`")
    try:
        messages = convert_to_messages(row["messages"])
        turns = [_turn(message) for message in messages]
    except Exception as error:  # LangChain has no one error for a malformed message
        raise InputError(f"{name} has a message that cannot be read: {describe(error)}") from None
    if isinstance(messages[0] if messages else None, AIMessage) or all(m.type != "ai" for m in messages):
        raise InputError(f"{name} needs a prompt and, after it, an assistant message")
    try:
        tools = [convert_to_openai_tool(tool) for tool in row.get("tools") or ()]
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} has a tool that cannot be read: {describe(error)}") from None
    return {"messages": turns, "tools": tools}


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
