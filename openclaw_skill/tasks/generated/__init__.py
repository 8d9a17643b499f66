"""File and shell tasks of one to four steps, made from a seed, with a real checker for every step."""

from openclaw_skill.tasks.generated.families import FAMILIES
from openclaw_skill.tasks.generated.generate import GENERATED, generate_tasks, regenerate

__all__ = ["FAMILIES", "GENERATED", "generate_tasks", "regenerate"]
