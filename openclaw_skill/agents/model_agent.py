"""A chat model in a plain tool loop: the agent that rollouts use unless given another."""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage, ToolCall
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import ValidationError

from openclaw_skill.agents.base import Agent, Episode
from openclaw_skill.agents.prompt import compose
from openclaw_skill.agents.skill_reader import READER, can_bind_tools, present_skills, skill_reader
from openclaw_skill.agents.tool_loop import (
    bad_arguments,
    mistake,
    next_move,
    unknown_tool,
    with_unreadable_calls,
)
from openclaw_skill.models import ModelLike, ModelPool, model_name, resolve_model
from openclaw_skill.models.spec import model_identity


class ModelAgent(Agent):
    """It sends the model what `skill_agent` would, without a graph's cost on every turn.

    Args:
        model: A chat model or a spec.
        tools: Tools beside the task's own, which take the place of any with the same names.
        system_prompt: Text that goes ahead of the skills.
        name: What results call it, by default the model's name.
        temperature: For the embedded model, which is otherwise greedy.
    """

    def __init__(
        self,
        model: ModelLike,
        *,
        tools: Sequence[BaseTool] = (),
        system_prompt: str = "",
        name: str = "",
        temperature: float | None = None,
    ) -> None:
        self.model, self.tools, self.system_prompt = model, tuple(tools), system_prompt
        self.name = name or model_name(model)
        self.hints = {} if temperature is None else {"temperature": temperature}

    @property
    def identity(self) -> object:
        tools = [
            (convert_to_openai_tool(tool), getattr(tool, "func", tool), getattr(tool, "coroutine", None))
            for tool in self.tools
        ]
        return model_identity(resolve_model(self.model)), tools, self.system_prompt, self.hints

    def register(self, models: ModelPool) -> None:
        models.get(self.model, "target")

    async def run(self, episode: Episode) -> None:
        task, messages = episode.task, episode.messages
        model = episode.models.get(self.model, "target")
        tools = {tool.name: tool for tool in (*episode.tools, *self.tools, *episode.tools)}  # the task's win
        skill_text, needs_reader = present_skills(
            episode.skills,
            opens_files=episode.opens_files,
            has_tools=bool(tools),
            takes_tools=lambda: can_bind_tools(resolve_model(self.model)),
        )
        if needs_reader:
            tools.setdefault(READER, skill_reader(lambda: episode.skills))
        schemas = [convert_to_openai_tool(tool) for tool in tools.values()]
        episode.equipment.note(self.system_prompt, schemas)
        clock = _Clock(task.timeout or math.inf)
        async for history, start in episode.requests():
            while (move := next_move(messages, task.max_turns)) == "ask":
                prompt = compose(skill_text, messages[start:], history, self.system_prompt)
                reply = await model.reply(prompt, tools=schemas, sample=episode.repeat, **self.hints)
                clock.left -= reply.response_metadata["seconds"]
                if clock.left <= 0:
                    episode.stop = "time"
                    return
                messages += with_unreadable_calls(reply)
                for call in reply.tool_calls:
                    messages.append(await _result(call, tools, clock))
                if clock.left <= 0:
                    episode.stop = "time"
                    return
            if move == "turns":
                episode.stop = "turns"


@dataclass
class _Clock:
    """Counts the agent's own work only. Queues and retries are not its fault."""

    left: float


async def _result(call: ToolCall, tools: Mapping[str, BaseTool], clock: _Clock) -> BaseMessage:
    started = time.monotonic()
    try:
        async with asyncio.timeout(None if clock.left == math.inf else clock.left) as limit:
            return await _use(call, tools)
    except TimeoutError:
        if not limit.expired():
            raise
        return mistake(call["id"], call["name"], "The task ran out of time.")
    finally:
        clock.left -= time.monotonic() - started


async def _use(call: ToolCall, tools: Mapping[str, BaseTool]) -> BaseMessage:
    if call["name"] not in tools:
        return unknown_tool(call, tools)
    try:
        return await tools[call["name"]].ainvoke({**call, "id": call["id"] or "call"})
    except ValidationError as error:
        return bad_arguments(call, error)
