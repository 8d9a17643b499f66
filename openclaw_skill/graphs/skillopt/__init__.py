"""SkillOpt: train one skill with bounded edits that must pass a validation gate. Start at `graph.py`."""

from openclaw_skill.graphs.skillopt.cases import Evidence
from openclaw_skill.graphs.skillopt.method import SkillOpt
from openclaw_skill.graphs.skillopt.optimization import aoptimize, optimize, skillopt_graph
from openclaw_skill.graphs.skillopt.proposers import Briefing, Draft, Proposer
from openclaw_skill.graphs.skillopt.settings import OptimizeSettings
from openclaw_skill.graphs.skillopt.spending import smallest_budget

__all__ = [
    "Briefing",
    "Draft",
    "Evidence",
    "OptimizeSettings",
    "Proposer",
    "SkillOpt",
    "aoptimize",
    "optimize",
    "skillopt_graph",
    "smallest_budget",
]
