"""Loading a model once a process, and making it ready to serve."""

import threading
import uuid
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from openclaw_skill.models.local.engine import Engine
from openclaw_skill.models.local.packing import fit_to_cpu
from openclaw_skill.models.local.prompts import ChatFormat
from openclaw_skill.models.local.runner import PackedRunner, Runner, can_pack
from openclaw_skill.models.local.source import Source, read_whole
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
        stored = sum(parameter.nbytes for parameter in model.parameters())
        if frozen and model.device.type == "cpu":
            fit_to_cpu(model)
        runner = PackedRunner(model) if can_pack(model.config) else Runner(model)
        self.engine = Engine(runner, _memory_budget(model, stored))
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
    model = read_whole(AutoModelForCausalLM.from_pretrained, name, dtype="auto", **where)
    return model.to(device or "cpu"), AutoTokenizer.from_pretrained(name, **where)


def _end_tokens(model: Any, tokenizer: Any) -> set[int]:
    configured = model.generation_config.eos_token_id
    closing = tokenizer.get_added_vocab().get(end_of_turn(tokenizer).strip())
    tokens = [
        *(configured if isinstance(configured, list) else [configured]),
        tokenizer.eos_token_id,
        closing,
    ]
    return {token for token in tokens if token is not None}


def _memory_budget(model: Any, weights: int) -> int:
    """Bytes for the keys and values of running and cached requests, given those of the weights."""
    if model.device.type == "cuda":
        return int(torch.cuda.mem_get_info(model.device)[0] // 4)
    in_float32 = min(max(2 * weights, GIB // 4), 3 * GIB)
    return int(in_float32 * model.dtype.itemsize // 4)
