"""The search's settings. Each departure from the paper has its own switch."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from openclaw_skill.graphs.settings import PresetSettings

_OF_ASSESSMENT = frozenset({"pairs", "lift", "siblings", "bound"})


class SearchSettings(PresetSettings):
    max_steps: PositiveInt = 6  # that a model may split a task into
    finisher: bool = True  # score an unchecked step by finishing the task; otherwise by a judge
    pass_score: float = Field(default=1.0, gt=0, le=1)  # a reward that counts as solved
    assess: bool = False  # CSN-Assess. Naming judges or one of its settings turns it on too

    synthesize: Literal["all", "solved", "none"] = "all"  # the trajectories that the synthesizer is given
    examples: bool = True  # also offer each solved trajectory as a worked example
    good_score: float = Field(default=0.5, gt=0, le=1)  # a graded reward that is worth going on from
    evidence: bool = True  # show the synthesizer the criteria, the agent's equipment and the task's reference
    pairs: Literal["off", "ties", "quality"] = "ties"  # what the judges' comparisons of two skills decide
    retries: NonNegativeInt = 2  # more rounds of samples while no model has solved the step
    self_samples: NonNegativeInt = 3  # trajectories of a model that searches alone; 0 refuses one
    lift: bool = True  # subtract each model's reward without the skill, and let "no skill" win
    siblings: NonNegativeInt = 3  # tasks of the same family that transfer is measured on
    leak_check: bool = True
    bound: bool = True  # skip the transfer rollouts that cannot change the winner
    best_state: bool = True  # go on from a trajectory with the layer's best reward, and never from a zero
    beam: PositiveInt = 1
    backtracks: NonNegativeInt = 2
    reuse: bool = True  # take a library skill that solves a step, in place of a search

    trees: PositiveInt = 3  # that `learn` grows for a family, until one is verified
    whole_example: bool = True  # `learn` also tries a verified path as one worked example of the whole task

    paper: ClassVar[Mapping[str, Any]] = {
        "assess": True,
        "examples": False,
        "evidence": False,
        "pairs": "off",
        "retries": 0,
        "self_samples": 0,
        "lift": False,
        "siblings": 0,
        "leak_check": False,
        "bound": False,
        "best_state": False,
        "backtracks": 0,
        "reuse": False,
        "whole_example": False,
    }

    @model_validator(mode="before")
    @classmethod
    def _assessed_if_tuned(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        return given if _OF_ASSESSMENT.isdisjoint(given) else {"assess": True, **given}

    def with_judges(self) -> Self:
        """Judges that a caller names are used, unless the caller also turns assessment off."""
        return self if "assess" in self.model_fields_set else self.model_copy(update={"assess": True})

    def solves(self, reward: float | None) -> bool:
        return reward is not None and reward >= self.pass_score

    def is_good(self, reward: float | None) -> bool:
        """The same as `solves` on pass/fail tasks. On graded ones hardly any attempt gets full marks."""
        return reward is not None and reward >= min(self.good_score, self.pass_score)
