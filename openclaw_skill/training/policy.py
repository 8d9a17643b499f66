"""The model being trained, as a chat model that an agent can use."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from accelerate import PartialState

from openclaw_skill.models.local import ChatLocal
from openclaw_skill.models.local.loading import LoadedModel
from openclaw_skill.models.local.vllm import InProcess, Server
from openclaw_skill.training.checkpoints import whole_tensor
from openclaw_skill.training.plan import GIB, MemoryPlan
from openclaw_skill.training.recipe import Recipe


class EmbeddedPolicy:
    """Samples from a copy: the trainer's own weights may be sharded, and are in float32, which is slow.

    Between batches the copy holds no weights and no cache, so an update has that memory.
    """

    def __init__(self, model: Any, tokenizer: Any, recipe: Recipe, cache: int | None) -> None:
        self.dtype = torch.bfloat16 if recipe.in_bfloat16 else torch.float32
        # Not the buffers: rotary angles need float32.
        shells = {
            id(one): torch.nn.Parameter(torch.empty(0, dtype=self.dtype), False) for one in model.parameters()
        }
        self.copy = deepcopy(model, shells).eval().to(PartialState().device)
        stored = sum(one.numel() for one in model.parameters()) * self.dtype.itemsize
        self.loaded = LoadedModel.embedded(self.copy, tokenizer, frozen=False, stored=stored)
        self.cache = self.loaded.engine.cache
        self.cache.budget = cache or self.cache.budget
        self.chat = _chat(self.loaded, model, recipe)

    @contextmanager
    def current(self, trainer: Any) -> Iterator[ChatLocal]:
        try:
            for ours, trained in zip(self.copy.parameters(), trainer.model.parameters(), strict=True):
                ours.data = whole_tensor(trained.detach()).to(self.dtype)  # shared, if it is in that type
            self.loaded.forget()
            yield self.chat
        finally:
            self.cache.contexts = []
            for ours in self.copy.parameters():
                ours.data = ours.new_empty(0)


class VllmPolicy:
    """TRL starts vLLM, or connects to it, and sends it the weights."""

    def __init__(self, model: Any, tokenizer: Any, recipe: Recipe) -> None:
        self.loaded = LoadedModel(model.config, model.generation_config, tokenizer)
        self.chat, self.url = _chat(self.loaded, model, recipe), recipe.vllm

    @contextmanager
    def current(self, trainer: Any) -> Iterator[ChatLocal]:
        vllm = trainer.vllm_generation
        vllm.sync_weights()
        trainer.accelerator.wait_for_everyone()
        engine: InProcess | Server
        if vllm.mode == "server":
            engine = Server(self.url, vllm.lora_name)
        else:
            if vllm.enable_sleep_mode:  # `sync_weights` has woken only the weights
                vllm.llm.wake_up(tags=["kv_cache"])
            engine = InProcess(vllm.llm.llm_engine, trainer.accelerator.device)
        self.loaded.engine = engine
        self.loaded.shorten(engine.window)
        self.loaded.forget()
        with engine.threads:
            yield self.chat
        vllm.sleep()


Policy = EmbeddedPolicy | VllmPolicy


def make_policy(model: Any, tokenizer: Any, recipe: Recipe, memory: MemoryPlan) -> Policy:
    """Call it before a trainer takes hold of the model."""
    if recipe.vllm:
        return VllmPolicy(model, tokenizer, recipe)
    return EmbeddedPolicy(model, tokenizer, recipe, int(memory.parts["cache"] * GIB) if memory.gpus else None)


def _chat(loaded: LoadedModel, model: Any, recipe: Recipe) -> ChatLocal:
    loaded.shorten(recipe.max_length)
    return ChatLocal.serving(
        loaded,
        model.config.name_or_path,
        temperature=getattr(recipe, "temperature", 0.0),
        max_tokens=recipe.max_reply_tokens,
        thinking=recipe.thinking,
        return_token_ids=True,
    )
