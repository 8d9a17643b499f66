"""The settings of a training job."""

import math
import random
from functools import lru_cache
from importlib.util import find_spec
from typing import Any, ClassVar, Literal, TypedDict

from pydantic import ConfigDict, Field, field_serializer, field_validator, model_validator

from openclaw_skill.graphs.settings import PresetSettings
from openclaw_skill.redaction import redact

LORA_RATE_FACTOR = 20

# What of TRL's and transformers' arguments can be passed through. Our update would ignore the rest.
_PASSED_THROUGH = (
    *("adam_", "ddp_", "logging_", "lr_scheduler_", "optim", "save_", "vllm_", "warmup_"),
    *("max_grad_norm", "report_to", "run_name", "tf32", "weight_decay"),
)
# A job may change these and still resume, as it must after running out of memory.
_FREE_SETTINGS = {"pass_tokens", "gradient_checkpointing", "vllm", "max_length", "trainer_args"}
_FREE_ARGUMENTS = ("ddp_", "logging_", "save_", "vllm_", "report_to", "run_name")


class TrainOptions(TypedDict, total=False):
    """What both trainers take. The recipes hold the defaults and bounds.

    Attributes:
        learning_rate: The peak rate. Its default is 20 times as large with LoRA.
        epochs: Passes over the data.
        max_steps: Updates, in place of `epochs`.
        batch_size: Examples or subtasks in an update, over all processes.
        lora_rank: The rank of an adapter that is merged when saved. 0 trains every weight.
        bf16: Compute in bfloat16 if the hardware has it. The weights that are updated stay in float32.
        gradient_checkpointing: Recompute activations to save memory.
        pass_tokens: The most tokens in one forward pass. It bounds memory, and does not change the update.
        max_length: The longest conversation, in tokens. By default the longest that fits in memory.
        thinking: Train and sample Qwen's reasoning.
        seed: For the order of batches, dropout and LoRA's first weights.
        max_reply_tokens: The longest turn that is sampled.
        vllm: "colocate", a server's URL, or "" for the embedded engine. "auto" colocates on a GPU if it can.
        validate_every: Updates between validations, of which the best is saved. 0 saves the last update.
        validation_tasks: The most val tasks that one validation runs.
        final_test: Compare the trained model with its base on the test split.
        trainer_args: TRL's arguments for the optimizer, schedule, logging, saving and vLLM.
    """

    learning_rate: float
    epochs: int
    max_steps: int | None
    batch_size: int
    lora_rank: int
    bf16: bool
    gradient_checkpointing: bool
    pass_tokens: int
    max_length: int | None
    thinking: bool
    seed: int
    max_reply_tokens: int
    vllm: str
    validate_every: int
    validation_tasks: int
    final_test: bool
    trainer_args: dict[str, object]


class SFTOptions(TrainOptions, total=False):
    """What `train_sft` adds.

    Attributes:
        without_skills: The share of a search's examples that omit their skills.
    """

    without_skills: float


class CSRLOptions(TrainOptions, total=False):
    """What `train_csrl` adds.

    Attributes:
        rollouts_per_skill: The paper's G.
        updates_per_batch: Clipping acts from the second on.
        epsilon: How far a ratio may leave 1 before it is clipped.
        baseline: Whether rewards are normalised over a subtask's whole group, or within each skill.
        mismatch_cap: The largest importance weight that corrects for the sampler. None corrects nothing.
        temperature: For sampling.
        refills: How often in a batch groups with no advantage are replaced by fresh ones.
        retire_after: A subtask that all solve, or all fail, this often in a row is left out. 0 keeps it.
    """

    rollouts_per_skill: int
    updates_per_batch: int
    epsilon: float
    baseline: Literal["group", "skill"]
    mismatch_cap: float | None
    temperature: float
    refills: int
    retire_after: int


class Recipe(PresetSettings):
    model_config = ConfigDict(allow_inf_nan=False)
    stage: ClassVar[str]

    learning_rate: float = Field(gt=0)
    epochs: int = Field(ge=1)
    batch_size: int = Field(ge=1)
    max_steps: int | None = Field(default=None, ge=1)
    lora_rank: int = Field(default=0, ge=0)
    bf16: bool = True
    gradient_checkpointing: bool = True
    pass_tokens: int = Field(default=16_384, ge=1)
    max_length: int | None = Field(default=None, ge=2)
    thinking: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)
    max_reply_tokens: int = Field(default=1024, ge=1)
    vllm: str = Field(default="auto", pattern="^(|auto|colocate|https?://.+)$")
    validate_every: int = Field(default=20, ge=0)
    validation_tasks: int = Field(default=200, ge=1)
    final_test: bool = True
    trainer_args: dict[str, Any] = Field(default={})

    @model_validator(mode="before")
    @classmethod
    def _faster_with_lora(cls, given: dict[str, Any]) -> dict[str, Any]:
        rate = LORA_RATE_FACTOR * cls.model_fields["learning_rate"].default
        return {"learning_rate": rate, **given} if given.get("lora_rank") else given

    @field_validator("trainer_args")
    @classmethod
    def _takes_effect(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        for name in arguments:
            if not name.startswith(_PASSED_THROUGH) or name.startswith("vllm_importance"):
                raise ValueError(f"cannot set {name}: it would have no effect on this trainer")
        if arguments.get("vllm_tensor_parallel_size", 1) != 1:
            raise ValueError("a colocated vLLM runs on one GPU; for tensor parallelism use a server")
        length = arguments.get("vllm_max_model_length", 2)
        if not isinstance(length, int) or length < 2:
            raise ValueError(
                "vllm_max_model_length is a number of tokens: leave it out for the most that fit"
            )
        return arguments

    @field_serializer("vllm")
    def _without_credentials(self, url: str) -> str:
        return redact(url)

    @property
    def identity(self) -> object:
        """What names a job."""
        arguments = {name: x for name, x in self.trainer_args.items() if not name.startswith(_FREE_ARGUMENTS)}
        return self.model_dump(exclude=_FREE_SETTINGS), arguments

    def sampler(self, on_gpu: bool) -> str:
        """`vllm`, with "auto" decided."""
        if self.vllm != "auto":
            return self.vllm
        return "colocate" if on_gpu and find_spec("vllm") else ""

    @property
    def in_bfloat16(self) -> bool:
        """Not a setting, so that a job resumes on another kind of machine."""
        from openclaw_skill.models.local.hardware import has_bfloat16  # imports torch

        return self.bf16 and has_bfloat16()

    def batches_per_epoch(self, items: int) -> int:
        return math.ceil(items / self.batch_size)

    def order(self, epoch: int, items: int) -> list[int]:
        """Every process works out the same, and so does a resumed job."""
        return _shuffled(f"{self.seed} {epoch}", items)

    def batch(self, number: int, items: int) -> list[int]:
        epoch, place = divmod(number, self.batches_per_epoch(items))
        return self.order(epoch, items)[place * self.batch_size : (place + 1) * self.batch_size]


@lru_cache(1)
def _shuffled(seed: str, items: int) -> list[int]:
    return random.Random(seed).sample(range(items), items)


class SFTRecipe(Recipe):
    stage: ClassVar = "sft"
    paper: ClassVar = {"without_skills": 0.0, "validate_every": 0}

    learning_rate: float = Field(default=5e-6, gt=0)
    epochs: int = Field(default=2, ge=1)
    batch_size: int = Field(default=16, ge=1)
    without_skills: float = Field(default=0.25, ge=0, le=1)


class CSRLRecipe(Recipe):
    stage: ClassVar = "csrl"
    paper: ClassVar = {
        "baseline": "group",
        "mismatch_cap": None,
        "refills": 0,
        "retire_after": 0,
        "validate_every": 0,
    }

    learning_rate: float = Field(default=1e-6, gt=0)
    epochs: int = Field(default=1, ge=1)
    batch_size: int = Field(default=8, ge=1)
    rollouts_per_skill: int = Field(default=4, ge=1)
    updates_per_batch: int = Field(default=1, ge=1)
    epsilon: float = Field(default=0.2, gt=0)
    baseline: Literal["group", "skill"] = "group"
    mismatch_cap: float | None = Field(default=3.0, ge=1)
    temperature: float = Field(default=1.0, gt=0)
    refills: int = Field(default=2, ge=0)
    retire_after: int = Field(default=2, ge=0)
