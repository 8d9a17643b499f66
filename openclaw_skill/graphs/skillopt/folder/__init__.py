"""`optimize` on a folder of skills: lay each failure to its cause, then try that cause's remedies."""

from openclaw_skill.graphs.skillopt.folder.graph import FolderOpt

__all__ = ["FolderOpt"]
