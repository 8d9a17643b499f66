"""From the `model` and `agent` arguments to an `Agent`."""

from typing import Any, Protocol, runtime_checkable

from langchain_core.language_models import BaseChatModel

from openclaw_skill.agents.base import Agent
from openclaw_skill.agents.model_agent import ModelAgent
from openclaw_skill.errors import InputError


@runtime_checkable
class Changeable(Protocol):
    """An agent whose skills may change between jobs, and during one."""

    def for_job(self) -> Agent:
        """The agent as it is now, and as it stays for the job."""


def resolve_agent(model: Any = None, agent: Any = None) -> Agent:
    """`agent` is an outside CLI's name (which runs `model`), a graph, a callable or an `Agent`."""
    if isinstance(agent, str):
        from openclaw_skill.agents.outside import outside_agent

        return outside_agent(agent, model)
    target = model if agent is None else agent
    if target is None:
        raise InputError("give a model or an agent")
    if isinstance(target, Agent):
        return target.for_job() if isinstance(target, Changeable) else target
    if isinstance(target, str | BaseChatModel):
        return ModelAgent(target)
    from openclaw_skill.agents.own import OwnAgent

    return OwnAgent(target)
