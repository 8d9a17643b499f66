"""Tasks for those who have none: from an agent's logs or traces, a skill, or a description."""

from openclaw_skill.mining.command import atasks, tasks
from openclaw_skill.mining.result import TasksResult

__all__ = ["TasksResult", "atasks", "tasks"]
