"""OpenClaw, Codex and Claude Code as agents: the real programs, run inside the sandbox."""

from openclaw_skill.agents.base import Agent
from openclaw_skill.agents.outside.agent import FORCED, OutsideAgent
from openclaw_skill.agents.outside.programs import PROGRAMS
from openclaw_skill.errors import InputError
from openclaw_skill.models import ModelLike

__all__ = ["FORCED", "PROGRAMS", "outside_agent"]


def outside_agent(name: str, model: ModelLike | None) -> Agent:
    """The named program, with any model behind it. It chooses its skills, unless it is `NAME:forced`."""
    if (program := PROGRAMS.get(name.removesuffix(FORCED))) is None:
        raise InputError(f"unknown agent {name!r}: the agents are {', '.join(PROGRAMS)}, or NAME{FORCED}")
    if model is None:
        raise InputError(f"agent {name} needs a model to run")
    return OutsideAgent(program, model, chooses_skills=not name.endswith(FORCED))
