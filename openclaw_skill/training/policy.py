"""The model being trained, as a chat model that our agent can use."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from accelerate import PartialState

from openclaw_skill.models.local import ChatLocal
from openclaw_skill.training.checkpoints import whole_tensor
from openclaw_skill.training.recipe import CSRLRecipe
from openclaw_skill.training.vllm import ChatVllm, vllm_engine


def make_policy(model: Any, tokenizer: Any, recipe: CSRLRecipe) -> "EmbeddedPolicy | VllmPolicy":
    """Call it before a trainer takes hold of the model."""
    return (VllmPolicy if recipe.vllm else EmbeddedPolicy)(model, tokenizer, recipe)


class EmbeddedPolicy:
    """Samples from a copy: the trainer's own weights may be sharded, and are in float32, which is slow."""

    def __init__(self, model: Any, tokenizer: Any, recipe: CSRLRecipe) -> None:
        self.copy = deepcopy(model).requires_grad_(False).eval()
        for parameter in self.copy.parameters() if recipe.in_bfloat16 else ():
            parameter.data = parameter.data.bfloat16()  # not the buffers: rotary angles need float32
        self.chat = ChatLocal.from_model(self.copy.to(PartialState().device), tokenizer, **_sampling(recipe))

    @contextmanager
    def current(self, trainer: Any) -> Iterator[ChatLocal]:
        with torch.no_grad():
            for ours, trained in zip(self.copy.parameters(), trainer.model.parameters(), strict=True):
                ours.copy_(whole_tensor(trained))
        self.chat.reset_cache()
        yield self.chat


class VllmPolicy:
    """TRL starts vLLM, or connects to it, and sends it the weights."""

    def __init__(self, model: Any, tokenizer: Any, recipe: CSRLRecipe) -> None:
        self.chat = ChatVllm.like(model, tokenizer, **_sampling(recipe))

    @contextmanager
    def current(self, trainer: Any) -> Iterator[ChatLocal]:
        trainer.vllm_generation.sync_weights()
        trainer.accelerator.wait_for_everyone()
        with vllm_engine(trainer) as engine:
            self.chat.use(engine, trainer.args.vllm_max_model_length)
            yield self.chat
        trainer.vllm_generation.sleep()


def _sampling(recipe: CSRLRecipe) -> dict[str, Any]:
    return {
        "temperature": recipe.temperature,
        "max_tokens": recipe.max_reply_tokens,
        "thinking": recipe.thinking,
        "return_token_ids": True,
    }
