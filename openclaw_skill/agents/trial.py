"""How a rollout's skills and tools reach the skill-aware parts of a user's graph, however deep they lie.

A context variable follows the work into subgraphs, tools and LangGraph's threads, and nowhere else.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from langchain_core.tools import BaseTool

from openclaw_skill.sandboxes import Sandbox
from openclaw_skill.skills import SkillSet


@dataclass
class Trial:
    skills: SkillSet  # in place of every node's own source
    tools: Sequence[BaseTool]  # in place of every node's own sandbox
    sandbox: Sandbox | None
    consulted: bool = False  # by any skill-aware part
    in_middleware: bool = False  # which shows the model the skills and tools itself
    out_of_turns: bool = False


current_trial: ContextVar[Trial | None] = ContextVar("current_trial", default=None)
