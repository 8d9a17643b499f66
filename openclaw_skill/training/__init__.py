"""SFT and CSRL from a run or from tasks. Start with csrl.py (the loop) and objective.py."""

from openclaw_skill.training.examples import export_examples, load_examples
from openclaw_skill.training.jobs import plan_training, train_csrl, train_sft
from openclaw_skill.training.output import TrainResult
from openclaw_skill.training.plan import MemoryPlan
from openclaw_skill.training.recipe import CSRLRecipe, SFTRecipe

__all__ = [
    "CSRLRecipe",
    "MemoryPlan",
    "SFTRecipe",
    "TrainResult",
    "export_examples",
    "load_examples",
    "plan_training",
    "train_csrl",
    "train_sft",
]
