"""What this machine computes quickly."""

import torch


def has_bfloat16() -> bool:
    """A CPU without it still accepts the type, and then multiplies matrices many times more slowly."""
    if torch.accelerator.is_available():
        return True
    return bool(torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported())
