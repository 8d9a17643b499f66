"""Loading a model once a process, and making it ready to serve."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from openclaw_skill.models.local.engine import Engine
from openclaw_skill.models.local.hardware import has_bfloat16
from openclaw_skill.models.local.prompts import ChatFormat
from openclaw_skill.models.local.runner import PackedRunner, Runner, can_pack
from openclaw_skill.models.local.source import Source
from openclaw_skill.models.local.template import end_of_turn
from openclaw_skill.models.local.vocabulary import Vocabulary

GIB = 2**30

_lock = threading.Lock()
_loaded: dict[str, tuple[Source, "LoadedModel"]] = {}


class LoadedModel:
    """A model in memory, with its engine and its chat format."""

    def __init__(self, model: Any, tokenizer: Any, *, frozen: bool) -> None:
        config = model.config.get_text_config()
        self.window: int | None = getattr(config, "max_position_embeddings", None)
        self.vocabulary = Vocabulary(tokenizer, config.vocab_size, _end_tokens(model, tokenizer))
        self.form = ChatFormat(tokenizer, self.vocabulary)
        memory = _memory_budget(model)
        packed = can_pack(model.config)
        if frozen and packed and model.device.type == "cpu" and model.dtype == torch.bfloat16:
            _prepack(model)
            # The weights that are left would keep the whole file mapped, beside its packed copy.
            for tensor in (*model.parameters(), *model.buffers()):
                tensor.data = tensor.data.clone()
        self.engine = Engine(PackedRunner(model) if packed else Runner(model), memory)
        self._changing = [] if frozen else list(model.parameters())
        self.forget()

    def forget(self) -> None:
        self._epoch = uuid.uuid4().hex

    @property
    def weights(self) -> str:
        """Changes when the weights do: torch counts the in-place writes to each tensor."""
        return f"{self._epoch}-{sum(parameter._version for parameter in self._changing)}"


def load(source: Source) -> LoadedModel:
    with _lock:
        if source.name not in _loaded or _loaded[source.name][0] != source:
            _loaded.pop(source.name, None)
            _loaded[source.name] = source, LoadedModel(*source.read(_read), frozen=True)
        return _loaded[source.name][1]


def _read(name: str, **where: Any) -> tuple[Any, Any]:
    device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    dtype = "auto" if has_bfloat16() else torch.float32
    with _no_progress_bars() if where["local_files_only"] else nullcontext():
        model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, **where)
        return model.to(device or "cpu"), AutoTokenizer.from_pretrained(name, **where)


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    enabled = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if enabled:
            logging.enable_progress_bar()


def _end_tokens(model: Any, tokenizer: Any) -> set[int]:
    configured = model.generation_config.eos_token_id
    closing = tokenizer.get_added_vocab().get(end_of_turn(tokenizer).strip())
    tokens = [
        *(configured if isinstance(configured, list) else [configured]),
        tokenizer.eos_token_id,
        closing,
    ]
    return {token for token in tokens if token is not None}


def _memory_budget(model: Any) -> int:
    """Bytes for the keys and values of running and cached requests."""
    if model.device.type == "cuda":
        return int(torch.cuda.mem_get_info(model.device)[0] // 4)
    weights: int = sum(parameter.nbytes for parameter in model.parameters())
    in_float32 = min(max(2 * weights, GIB // 4), 3 * GIB)
    return int(in_float32 * model.dtype.itemsize // 4)


class PrepackedLinear(torch.nn.Module):
    """A linear layer kept in oneDNN's own layout, which `nn.Linear` converts to on every call."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 16)
        self.bias = None if linear.bias is None else linear.bias.detach().clone()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not x.numel():
            return x.new_empty(*x.shape[:-1], self.weight.shape[0])
        return torch.ops.mkldnn._linear_pointwise.default(x, self.weight, self.bias, "none", [], "")


def _prepack(module: torch.nn.Module) -> None:
    for name, child in module.named_children():
        if type(child) is torch.nn.Linear and child.weight.dtype == torch.bfloat16:
            setattr(module, name, PrepackedLinear(child))
        else:
            _prepack(child)
