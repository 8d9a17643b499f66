"""The names that `openclaw_skill` exports."""

from openclaw_skill.graphs.evaluation import aevaluate, evaluate
from openclaw_skill.skills import Skill, load_skills
from openclaw_skill.tasks import Task, load_tasks
