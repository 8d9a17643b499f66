"""SkillOpt: train one skill with bounded edits that must pass a validation gate. Start at `graph.py`."""

from openclaw_skill.graphs.skillopt.cases import Evidence
from openclaw_skill.graphs.skillopt.graph import skillopt_graph
from openclaw_skill.graphs.skillopt.optimization import aoptimize, optimize
from openclaw_skill.graphs.skillopt.settings import OptimizeSettings
from openclaw_skill.graphs.skillopt.spending import smallest_budget

__all__ = ["Evidence", "OptimizeSettings", "aoptimize", "optimize", "skillopt_graph", "smallest_budget"]
