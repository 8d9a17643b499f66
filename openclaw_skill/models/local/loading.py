"""Loading a model once a process, and making it ready to serve."""

import threading
import uuid
from functools import partial
from typing import Any, Self

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from openclaw_skill.errors import InputError
from openclaw_skill.models.local.engine import Engine
from openclaw_skill.models.local.hardware import has_vnni
from openclaw_skill.models.local.packing import fit_to_cpu
from openclaw_skill.models.local.prompts import ChatFormat
from openclaw_skill.models.local.runner import PackedRunner, Runner, can_pack
from openclaw_skill.models.local.source import Source, read_whole
from openclaw_skill.models.local.template import end_of_turn
from openclaw_skill.models.local.vllm import start_vllm
from openclaw_skill.models.local.vocabulary import Vocabulary

GIB = 2**30

_lock = threading.Lock()
_loaded: dict[tuple[str, str], tuple[Source, "LoadedModel"]] = {}


class LoadedModel:
    """A model's chat format, and the engine that runs it: ours, or vLLM."""

    engine: Any

    def __init__(self, config: Any, generation_config: Any, tokenizer: Any) -> None:
        config = config.get_text_config()
        self.window: int | None = getattr(config, "max_position_embeddings", None)
        self.vocabulary = Vocabulary(tokenizer, config.vocab_size, _end_tokens(generation_config, tokenizer))
        self.form = ChatFormat(tokenizer, self.vocabulary)
        self._changing: list[torch.Tensor] = []
        self.forget()

    @classmethod
    def embedded(
        cls, model: Any, tokenizer: Any, *, frozen: bool, stored: int = 0, int8: bool = False
    ) -> Self:
        """`stored` is the weights' bytes, for a model that gets them later."""
        loaded = cls(model.config, model.generation_config, tokenizer)
        stored = stored or sum(parameter.nbytes for parameter in model.parameters())
        if frozen and model.device.type == "cpu":
            fit_to_cpu(model, int8=int8)
        runner = PackedRunner(model, rounds_scores=int8) if can_pack(model.config) else Runner(model)
        loaded.engine = Engine(runner, _memory_budget(model, stored))
        loaded._changing = [] if frozen else list(model.parameters())
        return loaded

    def shorten(self, window: int | None) -> None:
        self.window = min(filter(None, (self.window, window)), default=None)

    def forget(self) -> None:
        self._epoch = uuid.uuid4().hex

    @property
    def weights(self) -> str:
        """Changes when the weights do: torch counts the in-place writes to each tensor."""
        return f"{self._epoch}-{sum(parameter._version for parameter in self._changing)}"


def load(source: Source, engine: str) -> LoadedModel:
    with _lock:
        if (key := (source.name, engine)) not in _loaded or _loaded[key][0] != source:
            _loaded.pop(key, None)
            _loaded[key] = source, _ENGINES[engine](source)
        return _loaded[key][1]


def _as_stored(source: Source) -> LoadedModel:
    device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    return LoadedModel.embedded(*source.read(partial(_read, device or "cpu")), frozen=True)


def _in_int8(source: Source) -> LoadedModel:
    if not has_vnni():
        raise InputError('engine="int8" needs an x86 CPU with VNNI, and this one has none')
    model, tokenizer = source.read(partial(_read, "cpu"))
    if not can_pack(model.config) or getattr(model, "is_quantized", False):
        raise InputError(
            f'engine="int8" cannot run {source.name}: it is quantized already, or of an untested kind'
        )
    return LoadedModel.embedded(model, tokenizer, frozen=True, int8=True)


def _on_vllm(source: Source) -> LoadedModel:
    config = source.read(AutoConfig.from_pretrained)
    try:
        generation_config = source.read(GenerationConfig.from_pretrained)
    except InputError:  # the file is optional
        generation_config = GenerationConfig.from_model_config(config)
    loaded = LoadedModel(config, generation_config, source.read(AutoTokenizer.from_pretrained))
    loaded.engine = start_vllm(source, config)
    loaded.shorten(loaded.engine.window)
    return loaded


_ENGINES = {"embedded": _as_stored, "int8": _in_int8, "vllm": _on_vllm}


def _read(device: Any, name: str, **where: Any) -> tuple[Any, Any]:
    model = read_whole(AutoModelForCausalLM.from_pretrained, name, dtype="auto", **where)
    return model.to(device), AutoTokenizer.from_pretrained(name, **where)


def _end_tokens(generation_config: Any, tokenizer: Any) -> set[int]:
    configured = generation_config.eos_token_id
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
