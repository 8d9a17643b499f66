"""What this machine computes quickly."""

import torch


def has_bfloat16() -> bool:
    """A CPU without it still accepts the type, and then multiplies matrices many times more slowly."""
    if torch.accelerator.is_available():
        return True
    return bool(torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def has_vnni() -> bool:
    """Without these instructions, sums of 8-bit products overflow in silence."""
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_vnni") or features.get("avx_vnni"))
