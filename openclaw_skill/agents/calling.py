"""How to call a user's graph or function."""

import inspect
import uuid
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.retry import RunnableRetry
from langgraph.channels import LastValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel

from openclaw_skill.agents.base import Episode
from openclaw_skill.agents.interrupts import Approvals
from openclaw_skill.bridge import in_thread
from openclaw_skill.errors import InputError
from openclaw_skill.skills import SkillSet
from openclaw_skill.tasks import Task

_REQUEST_KEYS = ("question", "input", "prompt", "query", "request", "task", "text")
_SUPPLIED = ("messages", "state", "skills", "task", "tools", "sandbox")


class SkillsArgument(SkillSet):
    """The skills themselves, which in an f-string are the text for a prompt."""

    text = ""

    def __str__(self) -> str:
        return self.text


@dataclass
class GraphThread:
    """One conversation's checkpoints, which are kept in memory."""

    approvals: Approvals | None
    saver: InMemorySaver = field(default_factory=InMemorySaver)
    id: str = ""


@dataclass(frozen=True)
class Invocation:
    target: Any  # the agent, or its copy with the task's tools
    episode: Episode
    messages: Sequence[BaseMessage]  # the last is the request
    skill_text: str  # to hand over, unless a skill-aware part does that
    state: Any = None  # what the previous turn returned
    thread: GraphThread | None = None

    @property
    def text(self) -> str:
        """For an agent that takes one string, which must then carry the conversation too."""
        *earlier, request = self.messages
        said = [f"{'User' if m.type == 'human' else 'Agent'}: {m.text}" for m in earlier if m.text]
        return "\n\n".join(filter(None, [self.skill_text, *said, request.text]))

    @property
    def conversation(self) -> list[BaseMessage]:
        return [*([SystemMessage(self.skill_text)] if self.skill_text else []), *self.messages]


class Caller:
    def __init__(self, target: Any) -> None:
        if isinstance(target, StateGraph):
            target = target.compile()
        if not isinstance(target, Runnable) and not callable(target):
            raise InputError(f"an agent is a graph, a callable or a CLI's name, not {type(target).__name__}")
        # Rollouts must not write threads to the application's checkpointer, nor answer from its cache.
        self.target: Any = (
            target.copy({"checkpointer": None, "cache": None}) if isinstance(target, Pregel) else target
        )
        self.inputs = _input_names(target)
        self.request_key = _request_key(self.inputs, isinstance(target, Runnable))
        self._sync_only = False
        self._has_memory = isinstance(target, Pregel) and bool(target.checkpointer)

    @property
    def route(self) -> Literal["parameter", "system message", "prompt"]:
        """How skills are handed to an agent that has no skill-aware part."""
        if "skills" in self.inputs:
            return "parameter"
        return "system message" if self.request_key in ("messages", "state") else "prompt"

    def thread_for(self, task: Task, approvals: Approvals | None) -> GraphThread | None:
        """Only where it is needed, since checkpoints cost time and not every state can be stored."""
        is_needed = approvals or (self._has_memory and (task.followups or task.user))
        return GraphThread(approvals) if is_needed and isinstance(self.target, Pregel) else None

    async def outputs(self, call: Invocation, note: Callable[[str], None]) -> AsyncIterator[Any]:
        """The result, after any states on the way to it, which show how far an unfinished graph got."""
        if not isinstance(call.target, Runnable):
            yield await _call(call.target, self._arguments(call))
            return
        target, thread, value = call.target, call.thread, self._input(call)
        thread_id = str(uuid.uuid4())
        if thread:
            assert isinstance(target, Pregel)
            target = target.copy({"checkpointer": thread.saver})
            if thread.id and self._gathers_messages:
                value, thread_id = {"messages": call.messages[-1:]}, thread.id
            thread.id = thread_id
        config: RunnableConfig = {"configurable": {"thread_id": thread_id, "tools": call.episode.tools}}
        for _ in range(call.episode.task.max_turns + 1):
            async for state in self._states(target, value, config):
                yield state
            if not (thread and thread.approvals and isinstance(target, Pregel)):
                return
            if (paused := await target.aget_state(config)).interrupts:
                value = thread.approvals.resume(paused.interrupts, note)
            elif paused.next and thread.approvals.lets_pass():
                value = None
            else:
                return
        raise GraphRecursionError("the graph does not stop asking")

    @property
    def _gathers_messages(self) -> bool:
        """Then the thread keeps the conversation and the rest of the state, as it does when deployed."""
        channel = self.target.channels.get("messages")
        return self.request_key == "messages" and not isinstance(channel, LastValue | None)

    async def _states(
        self, target: Runnable[Any, Any], value: object, config: RunnableConfig
    ) -> AsyncIterator[Any]:
        try:
            if self._sync_only:
                yield await in_thread(target.invoke, value, config)
            elif isinstance(target, CompiledStateGraph):
                async for state in target.astream(value, config, stream_mode="values"):
                    yield state
            else:
                yield await target.ainvoke(value, config)
        except NotImplementedError as error:
            if "Asynchronous implementation" not in str(error):
                raise
            self._sync_only = True  # it has middleware with sync hooks only
            is_saved = isinstance(target, Pregel) and target.checkpointer
            yield await in_thread(target.invoke, None if is_saved else value, config)

    def _input(self, call: Invocation) -> Any:
        if not self.inputs:
            return call.text
        skills = {"skills": call.skill_text} if self.route == "parameter" else {}
        plain = replace(call, skill_text="") if skills else call
        if self.request_key != "messages":
            return {self.request_key: plain.text, **skills}
        kept = call.state if isinstance(call.state, Mapping) else {}
        return {**kept, "messages": plain.conversation, **skills}

    def _arguments(self, call: Invocation) -> dict[str, Any]:
        episode, parameters = call.episode, inspect.signature(self.target).parameters
        plain = replace(call, skill_text="") if self.route == "parameter" else call
        skills = SkillsArgument(episode.skills)
        skills.text = episode.skill_text
        supplied: dict[str, Any] = {
            "messages": plain.conversation,
            "state": {"messages": plain.conversation},
            "skills": skills.text if _wants_text(parameters.get("skills")) else skills,
            "task": plain.text
            if _wants_text(parameters.get("task"))
            else replace(episode.task, prompt=plain.text, user=None),
            "tools": list(episode.tools),
            "sandbox": episode.sandbox,
        }
        return {self.request_key: plain.text} | {
            name: supplied[name] for name in self.inputs if name in supplied
        }


async def _call(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    parameters = inspect.signature(function).parameters
    by_place = [name for name, p in parameters.items() if p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL)]
    positional = [arguments.pop(name) for name in by_place if name in arguments]
    if inspect.iscoroutinefunction(function):
        return await function(*positional, **arguments)
    result = await in_thread(partial(function, *positional, **arguments))
    return await result if inspect.isawaitable(result) else result


def _wants_text(parameter: inspect.Parameter | None) -> bool:
    return parameter is not None and parameter.annotation in (str, "str")


def _input_names(target: Any) -> dict[str, bool]:
    """Each input, and whether it must be given."""
    if isinstance(target, RunnableRetry):
        return _input_names(target.bound)
    if isinstance(target, CompiledStateGraph):
        return dict.fromkeys(target.builder.schemas[target.builder.input_schema], False)
    if isinstance(target, Runnable):
        return dict.fromkeys(target.get_input_jsonschema().get("properties", ()), False)
    parameters = inspect.signature(target).parameters.values()
    return {
        p.name: p.default is p.empty and p.kind != p.VAR_POSITIONAL
        for p in parameters
        if p.kind != p.VAR_KEYWORD
    }


def _request_key(inputs: dict[str, bool], is_runnable: bool) -> str:
    if is_runnable:
        others = [name for name in inputs if name != "skills"]
        keys = [key for key in ("messages", *_REQUEST_KEYS) if key in inputs] or (
            others if len(others) == 1 else []
        )
        if inputs and not keys:
            raise InputError(
                f"cannot tell which of {', '.join(inputs)} takes the request:"
                " pass a function of the prompt that calls the graph"
            )
        return keys[0] if keys else ""
    required = [name for name, needed in inputs.items() if needed and name not in _SUPPLIED]
    keys = required or [name for name in inputs if name not in ("skills", "tools", "sandbox")]
    if len(required) > 1 or not keys:
        raise InputError(f"an agent function takes the prompt, and may also take: {', '.join(_SUPPLIED)}")
    return keys[0]
