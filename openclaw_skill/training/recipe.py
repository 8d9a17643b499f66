"""The settings of a training job."""

import math
import random
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_serializer, model_validator

from openclaw_skill.errors import InputError
from openclaw_skill.redaction import redact

LORA_RATE_FACTOR = 20

# What of TRL's and transformers' arguments can be passed through. Our update would ignore the rest.
_PASSED_THROUGH = (
    *("adam_", "ddp_", "logging_", "lr_scheduler_", "optim", "save_", "vllm_", "warmup_"),
    *("max_grad_norm", "report_to", "run_name", "tf32", "weight_decay"),
)


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    paper: ClassVar[dict[str, Any]]

    learning_rate: float = Field(gt=0)
    epochs: int = Field(ge=1)
    batch_size: int = Field(ge=1)  # over all processes
    max_steps: int | None = Field(default=None, ge=1)  # in place of `epochs`
    lora_rank: int = Field(default=0, ge=0)  # 0 trains every weight
    bf16: bool = True  # for arithmetic, if the hardware has it; the weights that are updated stay in float32
    gradient_checkpointing: bool = True
    pass_tokens: int = Field(default=16_384, ge=1)  # bounds memory, and does not change the update
    thinking: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)
    trainer_args: dict[str, Any] = {}

    @classmethod
    def of(cls, preset: str = "default", **settings: Any) -> Self:
        if preset not in ("default", "paper"):
            raise InputError(f"unknown preset {preset!r}: use default or paper")
        if settings.get("lora_rank"):
            settings.setdefault("learning_rate", LORA_RATE_FACTOR * cls.model_fields["learning_rate"].default)
        try:
            recipe = cls(**(cls.paper if preset == "paper" else {}) | settings)
        except ValidationError as error:
            first = error.errors()[0]
            name = first["loc"][0] if first["loc"] else "trainer_args"
            raise InputError(f"bad training setting {name}: {first['msg']}") from None
        for name in recipe.trainer_args:
            if not name.startswith(_PASSED_THROUGH) or name.startswith("vllm_importance"):
                raise InputError(f"trainer_args cannot set {name}: it would have no effect on this trainer")
        return recipe

    @property
    def in_bfloat16(self) -> bool:
        """Not a setting, so that a job resumes on another kind of machine."""
        from openclaw_skill.models.local.hardware import has_bfloat16  # imports torch

        return self.bf16 and has_bfloat16()

    def batches_per_epoch(self, items: int) -> int:
        return math.ceil(items / self.batch_size)

    def batch(self, number: int, items: int) -> list[int]:
        """The items of a batch. Every process works out the same, and so does a resumed job."""
        epoch, place = divmod(number, self.batches_per_epoch(items))
        order = random.Random(f"{self.seed} {epoch}").sample(range(items), items)
        return order[place * self.batch_size : (place + 1) * self.batch_size]


class SFTRecipe(Recipe):
    paper = {"without_skills": 0.0}

    learning_rate: float = Field(default=5e-6, gt=0)
    epochs: int = Field(default=2, ge=1)
    batch_size: int = Field(default=16, ge=1)  # examples
    without_skills: float = Field(default=0.25, ge=0, le=1)  # the share of a search's examples


class CSRLRecipe(Recipe):
    paper = {"mismatch_cap": None}

    learning_rate: float = Field(default=1e-6, gt=0)
    epochs: int = Field(default=1, ge=1)
    batch_size: int = Field(default=8, ge=1)  # subtasks
    rollouts_per_skill: int = Field(default=4, ge=1)  # G
    updates_per_batch: int = Field(default=1, ge=1)
    epsilon: float = Field(default=0.2, gt=0)
    baseline: Literal["group", "skill"] = "group"
    mismatch_cap: float | None = Field(default=3.0, ge=1)  # None: no correction for the sampler
    temperature: float = Field(default=1.0, gt=0)
    max_reply_tokens: int = Field(default=1024, ge=1)
    vllm: str = Field(default="", pattern="^(|colocate|https?://.+)$")  # "": the embedded model samples

    @field_serializer("vllm")
    def _without_credentials(self, url: str) -> str:
        return redact(url)

    @model_validator(mode="after")
    def _each_process_generates_alone(self) -> Self:
        if self.trainer_args.get("vllm_tensor_parallel_size", 1) != 1:
            raise ValueError("a colocated vLLM runs on one GPU; for tensor parallelism use a server")
        return self
