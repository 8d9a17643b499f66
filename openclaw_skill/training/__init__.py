"""SFT and CSRL from a search's stored rollouts. Start with csrl.py (the loop) and objective.py."""

from openclaw_skill.training.examples import export_examples, load_examples
from openclaw_skill.training.jobs import train_csrl, train_sft
from openclaw_skill.training.output import TrainResult
from openclaw_skill.training.recipe import CSRLRecipe, SFTRecipe

__all__ = [
    "CSRLRecipe",
    "SFTRecipe",
    "TrainResult",
    "export_examples",
    "load_examples",
    "train_csrl",
    "train_sft",
]
