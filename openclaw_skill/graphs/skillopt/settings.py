"""SkillOpt's hyperparameters, its switches for ablations, and the two presets."""

import math
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, field_validator

from openclaw_skill.errors import InputError

Style = Literal["failures", "successes", "rule", "form", "examples"]
Preset = Literal["default", "paper"]


class OptimizeSettings(BaseModel):
    """The default preset. `OptimizeSettings.of("paper")` is the paper's procedure."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    epochs: PositiveInt = 4
    batch_size: PositiveInt = 32
    minibatch_size: PositiveInt = 3
    merge_fan_in: int = Field(default=8, ge=2)
    edit_budget: PositiveInt | None = 8  # at the first step; None is no bound
    min_edit_budget: PositiveInt = 4
    schedule: Literal["constant", "linear", "cosine", "autonomous"] = "cosine"
    mode: Literal["patch", "rewrite"] = "patch"
    gate: bool = True
    rejected_buffer: bool = True
    slow_update: bool = True
    slow_samples: PositiveInt = 20
    meta_skill: bool = True

    styles: tuple[Style, ...] = Field(
        default=("failures", "successes", "rule", "form", "examples"), min_length=1
    )
    proposals: PositiveInt | None = 12  # a step, shared out among the styles; None is one for each minibatch
    screen: bool = True  # try each proposal on a few train failures, then merge and rank by what it fixed
    group_similar: bool = True  # put similar tasks in one minibatch
    early_gate: bool = True
    reuse_rollouts: bool = True
    prune: bool = True
    patience: PositiveInt | None = 3  # steps in a row without an accepted update
    max_skill_tokens: PositiveInt | None = 2000
    reflection_tokens: int = Field(default=12_000, ge=200)  # for the transcripts of one optimizer call

    @field_validator("edit_budget", "proposals", "patience", "max_skill_tokens", mode="before")
    @classmethod
    def _none_as_typed(cls, value: object) -> object:
        return None if str(value).lower() == "none" else value

    @field_validator("styles", mode="before")
    @classmethod
    def _list_as_typed(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @classmethod
    def of(cls, preset: str = "default", overrides: Self | Mapping[str, Any] | None = None) -> Self:
        """A preset, with the values that `overrides` sets explicitly."""
        if preset not in _PRESETS:
            raise InputError(f"unknown preset {preset!r}: choose {' or '.join(_PRESETS)}")
        given = overrides.model_dump(exclude_unset=True) if isinstance(overrides, BaseModel) else overrides
        try:
            return cls(**{**_PRESETS[preset], **(given or {})})
        except ValidationError as error:
            first = error.errors()[0]
            known = f"choose from {', '.join(cls.model_fields)}"
            reason = known if first["type"] == "extra_forbidden" else first["msg"]
            raise InputError(f"bad setting {first['loc'][0]}: {reason}") from None

    def steps_per_epoch(self, train: int) -> int:
        return math.ceil(train / self.batch_size)

    def edits_allowed(self, step: int, steps: int) -> int | None:
        """The textual learning rate at a step, counted from 1. None leaves the number to ranking."""
        if self.edit_budget is None or self.schedule == "autonomous":
            return None
        high, progress = self.edit_budget, step / steps
        low = min(high, self.min_edit_budget)
        height = {"constant": 1, "linear": 1 - progress, "cosine": (1 + math.cos(math.pi * progress)) / 2}
        return round(low + (high - low) * height[self.schedule])


_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "batch_size": 40,
        "minibatch_size": 8,
        "edit_budget": 4,
        "min_edit_budget": 2,
        "styles": ("failures", "successes"),
        "proposals": None,
        "screen": False,
        "group_similar": False,
        "early_gate": False,
        "reuse_rollouts": False,
        "prune": False,
        "patience": None,
        "max_skill_tokens": None,
    },
}
