"""Weights in the layout that this CPU multiplies fastest."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from openclaw_skill.models.local.hardware import has_bfloat16
from openclaw_skill.models.local.int8 import Int8Linear
from openclaw_skill.models.local.runner import can_pack

_THREADS = 4  # each holds a spare copy of the layer that it packs


class Bfloat16Linear(torch.nn.Module):
    """A linear layer kept in oneDNN's own layout, which `nn.Linear` converts to on every call."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 16)
        self.bias = None if linear.bias is None else linear.bias.detach().clone()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not x.numel():
            return x.new_empty(*x.shape[:-1], self.weight.shape[0])
        return torch.ops.mkldnn._linear_pointwise.default(x, self.weight, self.bias, "none", [], "")


class Float16Linear(torch.nn.Module):
    """FBGEMM's layer: float32 arithmetic on float16 weights, which hold bfloat16's to within 3e-8."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        bias = None if linear.bias is None else linear.bias.detach().float()
        self.packed = torch.ops.quantized.linear_prepack_fp16(linear.weight.detach().float(), bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.ops.quantized.linear_dynamic_fp16.default(x, self.packed)


def fit_to_cpu(model: Any, *, int8: bool = False) -> None:
    """Afterwards the model only serves: it cannot be trained or saved."""
    if model.dtype == torch.bfloat16 and has_bfloat16():
        _pack(model, Int8Linear if int8 else Bfloat16Linear)
    elif int8:
        _pack(model, Int8Linear)
        model.float()
    elif model.dtype.itemsize == 2 and not getattr(model, "is_quantized", False):
        if torch.backends.quantized.engine in ("x86", "fbgemm"):
            _pack(model, Float16Linear)
        model.float()


def _pack(model: Any, layer: type[torch.nn.Module]) -> None:
    if not can_pack(model.config):  # an untested architecture may read its layers' weights
        return

    def replace(place: tuple[torch.nn.Module, str]) -> None:
        setattr(*place, layer(getattr(*place)))

    with ThreadPoolExecutor(min(_THREADS, torch.get_num_threads())) as pool:
        list(pool.map(replace, list(_linear_layers(model, model.dtype))))
    # The weights that are left would keep the whole file mapped, beside its packed copy.
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.clone()


def _linear_layers(module: torch.nn.Module, dtype: torch.dtype) -> Iterator[tuple[torch.nn.Module, str]]:
    """Those that are only called. An adapter reads its own weights, and all but plain LoRA its base's too."""
    children = dict(module.named_children())
    if "base_layer" in children:
        plain_lora = getattr(module, "lora_variant", None) == {}
        children = {"base_layer": children["base_layer"]} if plain_lora else {}
    for name, child in children.items():
        if type(child) is torch.nn.Linear and child.weight.dtype == dtype:
            yield module, name
        else:
            yield from _linear_layers(child, dtype)
