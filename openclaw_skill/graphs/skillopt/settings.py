"""SkillOpt's hyperparameters, its switches for ablations, and the two presets."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field, PositiveInt, field_validator

from openclaw_skill.graphs.settings import PresetSettings
from openclaw_skill.graphs.skillopt.proposers import BUILT_IN, IN_PAPER

Preset = Literal["default", "paper"]


class OptimizeSettings(PresetSettings):
    """The default preset. `OptimizeSettings.of("paper")` is the paper's procedure."""

    epochs: PositiveInt = 4
    batch_size: PositiveInt = 128
    minibatch_size: PositiveInt = 128
    merge_fan_in: int = Field(default=8, ge=2)
    edit_budget: PositiveInt | None = 24  # at the first step; None is no bound
    min_edit_budget: PositiveInt = 8
    schedule: Literal["constant", "linear", "cosine", "autonomous"] = "cosine"
    mode: Literal["patch", "rewrite"] = "patch"
    gate: bool = True
    rejected_buffer: bool = True
    slow_update: bool = True
    slow_samples: PositiveInt = 20
    meta_skill: bool = True

    styles: tuple[str, ...] = Field(default=tuple(style.name for style in BUILT_IN), min_length=1)
    proposals: PositiveInt | None = 12  # a round, shared among the styles; None is one for each minibatch
    screen: bool = True  # try each proposal on a few train failures, then merge and rank by what it fixed
    net_effect: bool = True  # the screen also counts what a patch breaks, and allows for luck
    rounds: PositiveInt = 6  # of screened proposals in a step, each building on the last; they share one gate
    mend_anchors: bool = True
    lasting_buffer: bool = True  # rejected edits are remembered across epochs
    consolidate: bool = True  # drop repeats, and let the optimizer organise what was learned
    second_look: bool = True  # at a narrow win on few selection tasks, or on graded scores
    describe: bool = True  # the optimizer names and describes a new skill
    early_gate: bool = True
    reuse_rollouts: bool = True
    prune: bool = True
    patience: PositiveInt | None = 3  # steps in a row without an accepted update
    max_skill_tokens: PositiveInt | None = 2000
    reflection_tokens: int | None = Field(
        default=None, ge=200
    )  # of transcripts in a call; None: by the window

    paper: ClassVar[Mapping[str, Any]] = {
        "batch_size": 40,
        "minibatch_size": 8,
        "edit_budget": 4,
        "min_edit_budget": 2,
        "styles": tuple(style.name for style in IN_PAPER),
        "proposals": None,
        "screen": False,
        "net_effect": False,
        "rounds": 1,
        "mend_anchors": False,
        "lasting_buffer": False,
        "consolidate": False,
        "second_look": False,
        "describe": False,
        "early_gate": False,
        "reuse_rollouts": False,
        "prune": False,
        "patience": None,
        "max_skill_tokens": None,
    }

    @field_validator(
        "edit_budget", "proposals", "patience", "max_skill_tokens", "reflection_tokens", mode="before"
    )
    @classmethod
    def _none_as_typed(cls, value: object) -> object:
        return None if str(value).lower() == "none" else value

    @field_validator("styles", mode="before")
    @classmethod
    def _list_as_typed(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    def edits_allowed(self, step: int, steps: int) -> int | None:
        """The textual learning rate at a step, counted from 1. None leaves the number to ranking."""
        if self.edit_budget is None or self.schedule == "autonomous":
            return None
        high, progress = self.edit_budget, step / steps
        low = min(high, self.min_edit_budget)
        height = {"constant": 1, "linear": 1 - progress, "cosine": (1 + math.cos(math.pi * progress)) / 2}
        return round(low + (high - low) * height[self.schedule])
