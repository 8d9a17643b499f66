"""The names that `openclaw_skill` exports."""

from openclaw_skill.agents.chooser import select_skills
from openclaw_skill.agents.middleware import SkillMiddleware
from openclaw_skill.agents.model_agent import ModelAgent
from openclaw_skill.agents.on_demand import OnDemandSkillMiddleware
from openclaw_skill.agents.own import OwnAgent
from openclaw_skill.agents.skill_agent import skill_agent
from openclaw_skill.agents.staged_middleware import StagedSkillMiddleware
from openclaw_skill.agents.stages import StagedAgent
from openclaw_skill.agents.store_skills import StoreSkills
from openclaw_skill.config import use_config
from openclaw_skill.errors import BudgetExhausted, FatalError, InputError, OpenClawSkillError
from openclaw_skill.graphs.audit import AuditResult, aaudit, audit
from openclaw_skill.graphs.compare import CompareResult, acompare, compare
from openclaw_skill.graphs.csts import SearchResult, SearchSettings, asearch, csts_graph, search
from openclaw_skill.graphs.dry_run import Estimate
from openclaw_skill.graphs.evaluation import Evaluation, aevaluate, evaluate, evaluation_graph
from openclaw_skill.graphs.forecast import Forecast, Outlook, PlannedCalls, PlannedRollouts
from openclaw_skill.graphs.jobs import arun_method, run_method
from openclaw_skill.graphs.learn import alearn, learn, learn_graph
from openclaw_skill.graphs.method import Job, Learned, Learner, Method, StopReason
from openclaw_skill.graphs.result import Result
from openclaw_skill.graphs.skillopt import (
    Briefing,
    Draft,
    Evidence,
    OptimizeSettings,
    Proposer,
    aoptimize,
    optimize,
    skillopt_graph,
)
from openclaw_skill.graphs.triggers import TriggerResult, atriggers, triggers
from openclaw_skill.mining import TasksResult, atasks
from openclaw_skill.review.applying import Application, aapply, apply
from openclaw_skill.review.report import report
from openclaw_skill.rollouts import Run, RunOptions, RunStore
from openclaw_skill.skills import Library, Skill, SkillIndex, SkillSet, link_path, load_skills
from openclaw_skill.skills.edits import Edit
from openclaw_skill.tasks import Attempt, Score, Subtask, Task, TaskSet, load_tasks
from openclaw_skill.tasks.generated import generate_tasks
from openclaw_skill.tasks.samples import sample
from openclaw_skill.training import MemoryPlan, TrainResult, plan_training, train_csrl, train_sft

__all__ = [
    "Application",
    "Attempt",
    "AuditResult",
    "Briefing",
    "BudgetExhausted",
    "CompareResult",
    "Draft",
    "Edit",
    "Estimate",
    "Evaluation",
    "Evidence",
    "FatalError",
    "Forecast",
    "InputError",
    "Job",
    "Learned",
    "Learner",
    "Library",
    "MemoryPlan",
    "Method",
    "ModelAgent",
    "OnDemandSkillMiddleware",
    "OpenClawSkillError",
    "OptimizeSettings",
    "Outlook",
    "OwnAgent",
    "PlannedCalls",
    "PlannedRollouts",
    "Proposer",
    "Result",
    "Run",
    "RunOptions",
    "RunStore",
    "Score",
    "SearchResult",
    "SearchSettings",
    "Skill",
    "SkillIndex",
    "SkillMiddleware",
    "SkillSet",
    "StagedAgent",
    "StagedSkillMiddleware",
    "StopReason",
    "StoreSkills",
    "Subtask",
    "Task",
    "TaskSet",
    "TasksResult",
    "TrainResult",
    "TriggerResult",
    "aapply",
    "aaudit",
    "acompare",
    "aevaluate",
    "alearn",
    "aoptimize",
    "apply",
    "arun_method",
    "asearch",
    "atasks",
    "atriggers",
    "audit",
    "compare",
    "csts_graph",
    "evaluate",
    "evaluation_graph",
    "generate_tasks",
    "learn",
    "learn_graph",
    "link_path",
    "load_skills",
    "load_tasks",
    "optimize",
    "plan_training",
    "report",
    "run_method",
    "sample",
    "search",
    "select_skills",
    "skill_agent",
    "skillopt_graph",
    "train_csrl",
    "train_sft",
    "triggers",
    "use_config",
]
