"""OpenClaw, Codex and Claude Code as agents: the real programs, run inside the sandbox."""

from openclaw_skill.agents.base import Agent
from openclaw_skill.agents.outside.agent import OutsideAgent
from openclaw_skill.agents.outside.programs import PROGRAMS
from openclaw_skill.errors import InputError
from openclaw_skill.models import ModelLike

__all__ = ["outside_agent"]


def outside_agent(name: str, model: ModelLike | None) -> Agent:
    """The named program, with any model behind it."""
    if name not in PROGRAMS:
        raise InputError(f"unknown agent {name!r}: the agents are {', '.join(PROGRAMS)}")
    if model is None:
        raise InputError(f"agent {name} needs a model to run")
    return OutsideAgent(PROGRAMS[name], model)
