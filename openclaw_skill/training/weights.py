"""Loading a model to train, and saving it as an ordinary Hugging Face folder."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoTokenizer, set_seed
from trl.trainer.utils import create_model_from_path

from openclaw_skill.errors import InputError
from openclaw_skill.models.local import tool_template
from openclaw_skill.models.local.source import Source, read_whole
from openclaw_skill.training.recipe import Recipe

_PROCESSORS = "*processor_config.json"


def tokenizer_of(source: Source) -> Any:
    """With the template that the embedded model serves it with."""
    tokenizer = source.read(AutoTokenizer.from_pretrained)
    tokenizer.chat_template = tool_template(tokenizer)
    return tokenizer


def configuration(source: Source) -> Any:
    if not Path(source.name, "config.json").exists() and Path(source.name).is_dir():
        raise InputError(f"{source.name} is an adapter: merge it into its base model, and train that")
    return source.read(AutoConfig.from_pretrained)


def load(source: Source, recipe: Recipe) -> Any:
    # Small updates vanish in bfloat16, so only frozen weights are kept in it.
    dtype = torch.bfloat16 if recipe.lora_rank and recipe.in_bfloat16 else torch.float32
    model = source.read(partial(_model, dtype=dtype))
    _processor_files(source, model.config)  # downloaded now, so that saving needs no network
    return trainable(model, recipe)


def save(state: dict[str, Any], tokenizer: Any, source: Source, recipe: Recipe, folder: Path) -> None:
    """Through a fresh copy of the model, which no trainer has sharded, patched or configured."""
    config = configuration(source)
    stored = config.dtype or torch.float32
    model = trainable(
        source.read(partial(_model, dtype=torch.float32 if recipe.lora_rank else stored)), recipe
    )
    model.load_state_dict(state)
    if recipe.lora_rank:
        model = model.merge_and_unload()
    model.to(stored).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    for path in _processor_files(source, config):
        shutil.copyfile(path, folder / path.name)


def _processor_files(source: Source, config: Any) -> list[Path]:
    """vLLM does not open a model with a vision tower without these, even for text."""
    if source.hub_revision is None:
        return list(Path(source.name).glob(_PROCESSORS))
    if config.get_text_config() is config:
        return []
    folder = snapshot_download(source.name, revision=source.revision, allow_patterns=_PROCESSORS)
    return list(Path(folder).glob(_PROCESSORS))


def _model(name: str, dtype: torch.dtype, **where: Any) -> Any:
    # The checkpoint's own class: vLLM knows Qwen3.5's weights by their names beside its vision tower.
    return read_whole(create_model_from_path, name, dtype=dtype, device_map=None, **where)


def trainable(model: Any, recipe: Recipe) -> Any:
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
