"""Whatever attempts a task: the skill-aware node and middleware, a user's graph, an outside CLI."""

from openclaw_skill.agents.base import Agent, Episode
from openclaw_skill.agents.model_agent import ModelAgent
from openclaw_skill.agents.resolve import resolve_agent

__all__ = ["Agent", "Episode", "ModelAgent", "resolve_agent"]
