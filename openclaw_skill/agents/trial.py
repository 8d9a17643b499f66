"""How a rollout's skills and tools reach the skill-aware parts of a user's graph, however deep they lie.

A context variable follows the work into subgraphs, tools and LangGraph's threads, and nowhere else.
"""

from collections.abc import Sequence, Set
from contextvars import ContextVar
from dataclasses import dataclass, field

from langchain_core.tools import BaseTool

from openclaw_skill.agents.fixtures import Fixture
from openclaw_skill.agents.holdings import Holdings
from openclaw_skill.sandboxes import Sandbox
from openclaw_skill.skills import Skill, SkillSet
from openclaw_skill.tools.base import SandboxTool


@dataclass
class SkillTrial:
    own: Holdings
    change: SkillSet  # to the nodes' own skills
    offered: bool  # or else the change is used whatever the request
    fixtures: Sequence[Fixture]  # the task's tools, in place of the agent's of the same names
    workspace_tools: Sequence[BaseTool]  # in place of a node's own sandbox, if the task brings none
    sandbox: Sandbox | None
    installed: dict[str, str]  # the contents of the skills whose files are in the sandbox, by name
    held: Set[str] = frozenset()  # the names of the tools that the agent has somewhere
    used: dict[str, Skill] = field(default_factory=dict)  # by version
    selected_text: str = ""  # what a selection node left for the graph to show a model
    consulted: bool = False  # by any skill-aware part
    in_middleware: bool = False  # which shows the model the skills and tools itself
    lent_workspace: bool = False  # a node used workspace tools that it lacks when deployed
    out_of_turns: bool = False

    @property
    def new_fixtures(self) -> list[Fixture]:
        """For every node. What one sub-agent has, perhaps behind an approval, must not reach another."""
        return [
            one for one in self.fixtures if one.name not in self.held or isinstance(one.tool, SandboxTool)
        ]

    def note_use(self, skills: Sequence[Skill]) -> None:
        self.consulted = True
        self.used.update({skill.version: skill for skill in skills})

    def change_for(self, own: SkillSet) -> SkillSet:
        """What reaches a node: replacements for its own skills, and the skills that no node has."""
        elsewhere = self.own.names - {skill.name for skill in own}
        return SkillSet(skill for skill in self.change if skill.name not in elsewhere)


current_trial: ContextVar[SkillTrial | None] = ContextVar("current_trial", default=None)
