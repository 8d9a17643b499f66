"""Loading a model to train, and saving it as an ordinary Hugging Face folder."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoTokenizer, set_seed
from trl.trainer.utils import create_model_from_path

from openclaw_skill.errors import InputError
from openclaw_skill.models.local import tool_template
from openclaw_skill.models.local.source import Source, read_whole
from openclaw_skill.training.recipe import Recipe


def load(source: Source, recipe: Recipe) -> tuple[Any, Any]:
    """The model, and its tokenizer with the template that the embedded model serves it with."""
    # Small updates vanish in bfloat16, so only frozen weights are kept in it.
    dtype = torch.bfloat16 if recipe.lora_rank and recipe.in_bfloat16 else torch.float32
    if not Path(source.name, "config.json").exists() and Path(source.name).is_dir():
        raise InputError(f"{source.name} is an adapter: merge it into its base model, and train that")

    def both(name: str, **where: Any) -> tuple[Any, Any]:  # in one read, so they are downloaded together
        return _model(name, dtype, **where), AutoTokenizer.from_pretrained(name, **where)

    model, tokenizer = source.read(both)
    tokenizer.chat_template = tool_template(tokenizer)
    return _trainable(model, recipe), tokenizer


def save(state: dict[str, Any], tokenizer: Any, source: Source, recipe: Recipe, folder: Path) -> None:
    """Through a fresh copy of the model, which no trainer has sharded, patched or configured."""
    model = _trainable(source.read(partial(_model, dtype=torch.float32)), recipe)
    model.load_state_dict(state)
    if recipe.lora_rank:
        model = model.merge_and_unload()
    model.to(source.read(AutoConfig.from_pretrained).dtype or torch.float32).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _model(name: str, dtype: torch.dtype, **where: Any) -> Any:
    # The checkpoint's own class: vLLM knows Qwen3.5's weights by their names beside its vision tower.
    return read_whole(create_model_from_path, name, dtype=dtype, device_map=None, **where)


def _trainable(model: Any, recipe: Recipe) -> Any:
    decoder = model.get_decoder()
    if not recipe.lora_rank:
        model.requires_grad_(False)
        decoder.requires_grad_(True)
        model.get_output_embeddings().requires_grad_(True)
        return model
    inside = set(decoder.modules())
    linear = [name for name, m in model.named_modules() if m in inside and isinstance(m, torch.nn.Linear)]
    set_seed(recipe.seed)
    config = LoraConfig(
        r=recipe.lora_rank, lora_alpha=2 * recipe.lora_rank, target_modules=linear, task_type="CAUSAL_LM"
    )
    return get_peft_model(model, config)
