"""Linear layers that multiply in 8 bits, for a CPU with VNNI."""

import functools
import math

import torch
from scipy.linalg import hadamard

_BLOCK = 64
_LARGEST, _ZERO = 127, 128
_TINY = 1e-20  # the scale of a row of zeros


class Int8Linear(torch.nn.Module):
    """Each row of the weights and each token has its own scale, so no reply depends on its batch mates.

    A few channels of a token are far larger than the rest, which one scale would round away. So inputs and
    weights are first rotated alike, which spreads those channels out and leaves the product unchanged.
    """

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.block = math.gcd(linear.in_features, _BLOCK)
        weight = self._rotated(linear.weight.detach().float())
        scales = _scales(weight)
        self.packed = torch.ops.onednn.qlinear_prepack(weight.div_(scales).round_().to(torch.int8), None)
        self.scales = scales.flatten() / self.block
        self.zeros = torch.zeros(linear.out_features, dtype=torch.long)
        self.bias = None if linear.bias is None else linear.bias.detach().clone()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not x.numel():
            return x.new_empty(*x.shape[:-1], len(self.scales))
        rows = self._rotated(x)
        scales = _scales(rows)
        # Unsigned, since oneDNN's kernel for signed inputs is hundreds of times slower. The cast rounds down.
        levels = rows.float().div_(scales).add_(_ZERO + 0.5).clamp_(0, 255).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise.default(
            levels, 1.0, _ZERO, self.packed, self.scales, self.zeros, None, 1.0, 0, x.dtype, "none", [], ""
        ).mul_(scales)
        return product if self.bias is None else product.add_(self.bias)

    def _rotated(self, rows: torch.Tensor) -> torch.Tensor:
        return (rows.reshape(-1, self.block) @ _rotation(self.block, rows.dtype)).view(rows.shape)


def _scales(rows: torch.Tensor) -> torch.Tensor:
    return rows.abs().amax(-1, keepdim=True).div_(_LARGEST).clamp_(min=_TINY)


@functools.cache
def _rotation(size: int, dtype: torch.dtype) -> torch.Tensor:
    """Times its transpose, it is `size` times the identity."""
    return torch.from_numpy(hadamard(size)).to(dtype)
