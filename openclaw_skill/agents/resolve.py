"""From the `model` and `agent` arguments to an `Agent`."""

import copy
from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias, TypeGuard, TypeVar, cast, runtime_checkable

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langgraph.graph import StateGraph

from openclaw_skill.agents.base import Agent
from openclaw_skill.agents.model_agent import ModelAgent
from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.models import ModelLike

T = TypeVar("T")
# A spec or chat model, an `Agent`, a graph (compiled or not) or other runnable, a function, or its name.
AgentLike: TypeAlias = ModelLike | Agent | Runnable | StateGraph | Callable[..., object]  # type: ignore[type-arg]
AgentsLike: TypeAlias = AgentLike | Sequence[AgentLike]


@runtime_checkable
class Changeable(Protocol):
    """An agent whose skills may change between jobs, and during one."""

    def for_job(self) -> Agent:
        """The agent as it is now, and as it stays for the job."""


def resolve_agent(model: AgentLike | None = None, agent: AgentLike | None = None) -> Agent:
    """`agent` is an outside CLI's name (which runs `model`), or else takes the place of `model`."""
    if isinstance(agent := _loaded(agent), str):
        from openclaw_skill.agents.outside import outside_agent

        if not isinstance(model, str | BaseChatModel | None):
            raise InputError(f"agent {agent} runs a chat model, not {type(model).__name__}")
        return outside_agent(agent, model)
    target = model if agent is None else agent
    if target is None:
        raise InputError("give a model or an agent")
    if isinstance(target, Agent):
        return target.for_job() if isinstance(target, Changeable) else target
    if isinstance(target, str | BaseChatModel):
        return ModelAgent(target)
    from openclaw_skill.agents.own import OwnAgent

    own = OwnAgent(target)
    own.model = next(iter(chat_models(model)), None)
    return own


def is_outside(agent: object) -> TypeGuard[str]:
    """Whether it names an outside CLI, which runs any model that it is given."""
    if not isinstance(agent, str):
        return False
    from openclaw_skill.agents.outside import FORCED, PROGRAMS

    return agent.removesuffix(FORCED) in PROGRAMS


def _loaded(agent: AgentLike | None) -> AgentLike | None:
    if not isinstance(agent, str) or is_outside(agent):
        return agent
    from openclaw_skill.agents.named import load_agent

    if isinstance(found := load_agent(agent), str | None):
        raise InputError(f"agent {agent} must be a graph, a function or a chat model, not {found!r:.40}")
    return cast(AgentLike, found)


def resolve_agents(models: AgentsLike | None, agent: AgentLike | None = None) -> list[Agent]:
    """Refuses an agent that is given twice, and numbers different agents that share a name."""
    each: list[AgentLike | None] = as_list(models)
    if agent is not None and not is_outside(agent):
        each = each[:1]
    named: dict[str, Agent] = {}
    for number, one in enumerate((resolve_agent(model, agent) for model in each or [None]), 1):
        if one.name in named:
            if fingerprint(one) == fingerprint(named[one.name]):
                raise InputError(f"model {one.name} is given twice")
            one = copy.copy(one)
            one.name = f"{one.name} #{number}"
        named[one.name] = one
    return list(named.values())


def chat_models(models: AgentsLike | None, agent: AgentLike | None = None) -> list[ModelLike]:
    """The chat models among these, which by default also write and judge skills."""
    given = as_list(models) or ([] if isinstance(agent, str) else [agent])
    inner = (getattr(one, "model", None) if isinstance(one, Agent) else one for one in given)
    return [model for model in inner if isinstance(model, str | BaseChatModel)]


def as_list(value: T | Sequence[T] | None) -> list[T]:
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [cast(T, value)]
