"""Whether a job fits in memory, and with which length, pass size and share for the sampler."""

import os
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import psutil
import torch

from openclaw_skill.errors import InputError
from openclaw_skill.models.local.hardware import has_bfloat16
from openclaw_skill.models.local.vllm import SEQUENCES
from openclaw_skill.training.footprint import Footprint, Shape
from openclaw_skill.training.plan import GIB, MemoryPlan
from openclaw_skill.training.recipe import Recipe

R = TypeVar("R", bound=Recipe)
H100 = 79.2  # GiB
LENGTHS = 32_768, 24_576, 16_384, 12_288, 8_192  # an agent's conversations need at least the last
CPU_LENGTH = 2048  # as a pass there has
CACHED_LENGTHS, FEWEST_CACHED = 8, 1.25  # conversations of full length that the sampler's cache holds
VLLM_STEP, VLLM_ASLEEP = 2 * GIB, GIB  # its activations and CUDA graphs; what sleep does not free
FRAGMENTED, CUDA_CONTEXT = 0.05, 0.75 * GIB
_RANKS, _GPU_COUNTS = (64, 32, 16, 8), (2, 3, 4, 6, 8, 16, 32, 64)


@dataclass(frozen=True)
class Machine:
    gpus: int  # 0 on a CPU
    memory: float  # bytes, of each
    sharded: bool = True  # by FSDP, where there are several

    @classmethod
    def here(cls, processes: int = 1) -> Self:
        if not torch.cuda.is_available():
            return cls(0, psutil.virtual_memory().total)
        memory = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
        return cls(processes, memory, os.environ.get("ACCELERATE_USE_FSDP") == "true" or processes == 1)

    @classmethod
    def described(cls, gpus: int | None, gib: float | None) -> Self:
        """What is not given is as it is here, or as on an H100 if there is no GPU here."""
        if (gpus is not None and gpus < 1) or (gib is not None and not 0 < gib < float("inf")):
            raise InputError("the number of GPUs and their memory must be above 0")
        here = cls.here()
        if gpus is None and gib is None:
            return here
        return cls(gpus or 1, gib * GIB if gib else here.memory if here.gpus else H100 * GIB)

    @property
    def usable(self) -> float:
        return self.memory * (1 - FRAGMENTED) - CUDA_CONTEXT if self.gpus else self.memory


def plan(shape: Shape, recipe: Recipe, machine: Machine, *, samples: bool, longest: int = 0) -> MemoryPlan:
    """`longest` is that of the examples, if it is known. A plan that does not fit says what would."""

    def attempt(recipe: Recipe, machine: Machine) -> MemoryPlan:
        return _best(shape, recipe, machine, samples, longest)

    if (found := attempt(recipe, machine)).fits:
        return found
    smaller = (recipe.model_copy(update={"lora_rank": rank}) for rank in _RANKS)
    more = (replace(machine, gpus=count, sharded=True) for count in _GPU_COUNTS if machine.gpus)
    return replace(
        found,
        lora_rank_that_fits=next((one.lora_rank for one in smaller if attempt(one, machine).fits), None),
        gpus_that_fit=next((one.gpus for one in more if attempt(recipe, one).fits), None),
    )


def planned(recipe: R, plan: MemoryPlan) -> R:
    """The recipe with what the plan chose. What the user set stays."""
    arguments: dict[str, Any] = {}
    length = plan.max_length if plan.gpus else recipe.max_length
    if plan.sampler == "colocate":
        arguments = {"vllm_max_model_length": length}
        if plan.gpus:
            arguments |= {
                "vllm_gpu_memory_utilization": plan.vllm_share,
                "vllm_enable_sleep_mode": plan.vllm_sleeps,
            }
    changes = {
        "vllm": {"colocate": "colocate", "server": recipe.vllm}.get(plan.sampler, ""),
        "max_length": length,
        "pass_tokens": plan.pass_tokens if plan.gpus else recipe.pass_tokens,
        "trainer_args": arguments | recipe.trainer_args,
    }
    return recipe.model_copy(update=changes)


def _best(shape: Shape, recipe: Recipe, machine: Machine, samples: bool, longest: int) -> MemoryPlan:
    """The longest conversations that fit. vLLM stays awake if it and a whole cache fit beside the update."""
    where = recipe.sampler(machine.gpus > 0)
    sampler = {"": "embedded", "colocate": "colocate"}.get(where, "server") if samples else "none"
    given = recipe.max_length or recipe.trainer_args.get("vllm_max_model_length")
    lengths = [given] if given else LENGTHS if machine.gpus else [CPU_LENGTH]
    if longest and not given:  # a shorter pass serves as well, where no conversation needs a longer one
        lengths = [
            max(length, longest)
            for length in (*lengths, longest + (recipe.max_reply_tokens if samples else 0))
        ]
    asked = recipe.trainer_args.get("vllm_enable_sleep_mode")
    sleeps = [False]
    if sampler == "colocate" and machine.gpus:
        sleeps = [False, True] if asked is None else [asked]
    for length in lengths:
        for asleep in sleeps:
            cached = FEWEST_CACHED if asleep == sleeps[-1] else CACHED_LENGTHS
            found = _sized(
                shape, recipe, machine, sampler, min(length, shape.window or length), longest, asleep, cached
            )
            if found.fits:
                return found
    return found


def _sized(
    shape: Shape,
    recipe: Recipe,
    machine: Machine,
    sampler: str,
    length: int,
    longest: int,
    sleeps: bool,
    cached: float,
) -> MemoryPlan:
    size = 2 if recipe.bf16 and (machine.gpus or has_bfloat16()) else 4
    needs = Footprint(shape, recipe, size, max(1, machine.gpus) if machine.sharded else 1)
    pass_tokens = min(recipe.pass_tokens, length)
    parts = {
        "weights": needs.weights,
        "optimizer": needs.optimizer,
        "gradients": needs.gradients * (1 if machine.sharded else 2),  # DDP copies them into buckets
        # A longer row is a pass of its own.
        "activations": needs.activations(max(pass_tokens, longest) if longest else length),
        "sampler": 0,
        "cache": 0,
    }
    resident, updating = needs.weights + needs.optimizer, sum(parts.values())
    if sampler == "colocate":
        parts["sampler"], size = 2 * shape.weights + (VLLM_STEP if machine.gpus else 0), 2
    elif sampler == "embedded":  # it shares the weights that are whole, and already in its type
        shares = needs.shards == 1 and (recipe.lora_rank or size == 4)
        parts["sampler"] = 0 if shares else size * shape.weights
    stays = sampler == "colocate" and not sleeps
    if sampler in ("colocate", "embedded"):
        least, most = (shape.cache(round(n * length), SEQUENCES, size) for n in (cached, CACHED_LENGTHS))
        room = machine.usable - (updating if stays else resident) - parts["sampler"]
        if sampler == "colocate" and (share := recipe.trainer_args.get("vllm_gpu_memory_utilization")):
            room = most = share * machine.memory - parts["sampler"]
        parts["cache"] = int(max(least, min(most, room)))
    serving = parts["sampler"] + parts["cache"]
    peak = max(updating + (serving if stays else VLLM_ASLEEP if sleeps else 0), resident + serving)
    return MemoryPlan(
        fits=peak <= machine.usable,
        gib=round(peak / GIB, 4),
        usable_gib=round(machine.usable / GIB, 4),
        gpus=machine.gpus,
        parts={name: round(value / GIB, 2) for name, value in parts.items()},
        max_length=length,
        pass_tokens=pass_tokens,
        sampler=sampler,
        vllm_share=round(serving / machine.memory, 3) if sampler == "colocate" else None,
        vllm_sleeps=sleeps,
        checkpoint_gib=round(needs.checkpoint / GIB, 2),
    )
