"""What the memory plan says. planning.py works it out."""

from dataclasses import asdict, dataclass
from typing import Any

GIB = 2**30


@dataclass(frozen=True)
class MemoryPlan:
    """Sizes are in GiB, on each GPU. With no GPU they are the host's."""

    fits: bool
    gib: float  # the peak, in an update or while sampling
    usable_gib: float  # the memory, less CUDA's own and an allowance for fragmentation
    gpus: int
    parts: dict[str, float]  # not all are held at once
    max_length: int
    pass_tokens: int
    sampler: str  # "colocate", "server", "embedded" or "none"
    vllm_share: float | None
    vllm_sleeps: bool
    checkpoint_gib: float  # on disk
    lora_rank_that_fits: int | None = None  # these two only if it does not
    gpus_that_fit: int | None = None

    @property
    def summary(self) -> str:
        where = {0: "in the host's memory", 1: "on one GPU"}.get(self.gpus, f"on each of {self.gpus} GPUs")
        length = f"conversations of {self.max_length:,} tokens"
        sizes = f"{self.gib:.1f} GiB of {self.usable_gib:.1f} {where}, for {length}"
        if self.fits:
            return f"fits: {sizes}"
        ways = [f"--lora-rank {self.lora_rank_that_fits}"] if self.lora_rank_that_fits else []
        if self.gpus_that_fit:
            ways.append(f"{self.gpus_that_fit} GPUs with `train fsdp-config`")
        remedy = (
            f"It would fit with {', or '.join(ways)}" if ways else "Lower max_length, or take a smaller model"
        )
        return f"does not fit: it needs {sizes}. {remedy}"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        sampler = self.sampler
        if self.vllm_share is not None:
            asleep = ", asleep in updates" if self.vllm_sleeps else ""
            sampler = f"vLLM with {self.vllm_share:.0%} of the memory{asleep}"
        return "\n".join(
            [
                self.summary,
                *(f"  {name:<12}{size:6.1f} GiB" for name, size in self.parts.items()),
                f"passes of {self.pass_tokens:,} tokens; sampler: {sampler}",
                f"a checkpoint: {self.checkpoint_gib:.1f} GiB of disk, twice that while it is replaced",
            ]
        )
