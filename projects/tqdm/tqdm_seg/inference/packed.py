"""Linear layers as single oneDNN calls, on weights in oneDNN's own layout. For x86 CPUs.

These are the operators that torch.compile's CPU backend emits; calling them directly gives their
speed with no compilation.
"""

import math
from typing import cast

import torch
from timm.layers import Mlp
from torch import Tensor, nn

from ..modeling.layers import QuickGELU, linear_from

_TYPICAL_ROWS = 1024  # a hint for the layout; any number of rows works
_INT8_MIN_WEIGHTS = 2**19  # below this, quantising the input costs more than it saves


class PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear, dtype: torch.dtype, activation: str = "none") -> None:
        super().__init__()
        self.dtype, self.activation = dtype, activation
        weight = layer.weight.to(dtype).contiguous()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
        self.bias = None if layer.bias is None else layer.bias.to(dtype, copy=True)

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(
            x.to(self.dtype),
            self.packed,
            self.bias,
            self.activation,
            [],
            _algorithm(self.activation),
        )


class Int8Linear(nn.Module):
    """Weights have a scale per output, and each input its own range: there is no calibration."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype, activation: str = "none") -> None:
        super().__init__()
        self.dtype, self.activation = dtype, activation
        # Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights would overflow.
        largest = 127 if torch.cpu._is_vnni_supported() else 63
        self.scales = layer.weight.abs().amax(1).clamp(min=1e-12) / largest
        weight = (layer.weight / self.scales[:, None]).round().to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(weight, [_TYPICAL_ROWS, layer.in_features])
        self.zeros = torch.zeros(len(weight), dtype=torch.int64)
        self.bias = None if layer.bias is None else layer.bias.clone()

    def forward(self, x: Tensor) -> Tensor:
        low, high = (bound.item() for bound in x.aminmax())
        if not math.isfinite(high - low):
            return x.new_full((*x.shape[:-1], len(self.scales)), torch.nan)
        scale = max(max(high, 0) - min(low, 0), 1e-12) / 254  # one level to spare for rounding
        zero = math.ceil(-min(low, 0) / scale)
        # Unsigned: for signed inputs, oneDNN falls back on a kernel thousands of times slower.
        levels = torch.add(torch.full((1,), zero + 0.5), x, alpha=1 / scale).to(torch.uint8)
        return torch.ops.onednn.qlinear_pointwise(
            levels, scale, zero, self.packed, self.scales, self.zeros, self.bias, 1.0, 0,
            self.dtype, self.activation, [], _algorithm(self.activation),
        )  # fmt: skip


def _algorithm(activation: str) -> str:
    return "none" if activation == "gelu" else ""  # the exact GELU


def pack(module: nn.Module, dtype: torch.dtype, *, int8: bool) -> nn.Module | None:
    """The packed form of a linear layer or an MLP, or None for any other module."""

    def packed(layer: nn.Linear, activation: str = "none") -> nn.Module:
        # Widening layers read a small, normalised input. The wide inputs of the others are slow to
        # quantise, and have outliers: with those in int8 too, tqdm+ loses 13 mIoU on streets.
        widens = layer.out_features >= 2 * layer.in_features
        quantizes = int8 and widens and layer.weight.numel() >= _INT8_MIN_WEIGHTS
        return (Int8Linear if quantizes else PackedLinear)(layer, dtype, activation)

    if isinstance(module, nn.Linear):
        return packed(module)
    if not isinstance(module, Mlp) or not isinstance(module.norm, nn.Identity):
        return None
    first, second = cast(nn.Linear, module.fc1), cast(nn.Linear, module.fc2)
    activation = {nn.ReLU: "relu", nn.GELU: "gelu", QuickGELU: "swish"}.get(type(module.act))
    if activation is None or getattr(module.act, "approximate", "none") != "none":
        return None
    if activation == "swish":
        first = linear_from(first.weight * QuickGELU.GAIN, first.bias * QuickGELU.GAIN)
        second = linear_from(second.weight / QuickGELU.GAIN, second.bias)
    return nn.Sequential(packed(first, activation), packed(second))
