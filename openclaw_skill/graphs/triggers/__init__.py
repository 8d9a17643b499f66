"""Measure when each skill of a folder is chosen, and improve the descriptions that decide it."""

from openclaw_skill.graphs.triggers.descriptions import propose_description
from openclaw_skill.graphs.triggers.method import atriggers, triggers
from openclaw_skill.graphs.triggers.result import TriggerResult

__all__ = ["TriggerResult", "atriggers", "propose_description", "triggers"]
