"""Linear layers as single oneDNN calls, on weights in oneDNN's own layout. For x86 CPUs.

These are the operators that torch.compile's CPU backend emits; calling them directly gives their
speed with no compilation.
"""

import torch
import torch.nn.functional as F
from timm.layers import Mlp
from timm.layers.activations import QuickGELU
from torch import Tensor, nn

from ..modeling.layers import linear_from

_QUICK_GELU_GAIN = 1.702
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
        algorithm = "none" if self.activation == "gelu" else ""  # the exact GELU
        return torch.ops.mkldnn._linear_pointwise(
            x.to(self.dtype), self.packed, self.bias, self.activation, [], algorithm
        )


class Int8Linear(nn.Module):
    """Weights have a scale per output and inputs one per token, so no calibration is needed."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype, activation: str = "none") -> None:
        super().__init__()
        self.dtype, self.activation = dtype, activation
        weight, scales = _quantize(layer.weight)
        self.packed = torch.ops.onednn.qlinear_prepack(weight, [_TYPICAL_ROWS, layer.in_features])
        self.scales, self.zeros = scales[:, 0], torch.zeros(len(scales), dtype=torch.int64)
        self.bias = (self.zeros if layer.bias is None else layer.bias).to(dtype, copy=True)

    def forward(self, x: Tensor) -> Tensor:
        x, scales = _quantize(x.to(self.dtype))
        y = torch.ops.onednn.qlinear_pointwise(
            x, 1.0, 0, self.packed, self.scales, self.zeros, None, 1.0, 0, self.dtype, "none", [], ""
        )  # fmt: skip
        torch.addcmul(self.bias, y, scales, out=y)
        if self.activation == "none":
            return y
        return {"relu": F.relu_, "gelu": F.gelu, "swish": F.silu}[self.activation](y)


def _quantize(rows: Tensor) -> tuple[Tensor, Tensor]:
    # 126, because the rounded bf16 scale may be a little too small.
    scales = rows.abs().amax(-1, keepdim=True).clamp_(min=1e-12) / 126
    return (rows / scales).round_().to(torch.int8), scales


def pack(module: nn.Module, dtype: torch.dtype, *, int8: bool) -> nn.Module | None:
    """The packed form of a linear layer or an MLP, or None for any other module."""

    def packed(layer: nn.Linear, activation: str = "none") -> nn.Module:
        quantizes = int8 and layer.weight.numel() >= _INT8_MIN_WEIGHTS
        return (Int8Linear if quantizes else PackedLinear)(layer, dtype, activation)

    if isinstance(module, nn.Linear):
        return packed(module)
    if not isinstance(module, Mlp) or not isinstance(module.norm, nn.Identity):
        return None
    first, second = module.fc1, module.fc2
    activation = {nn.ReLU: "relu", nn.GELU: "gelu", QuickGELU: "swish"}.get(type(module.act))
    if activation is None or getattr(module.act, "approximate", "none") != "none":
        return None
    if activation == "swish":  # x sigmoid(a x) = swish(a x) / a
        first = linear_from(first.weight * _QUICK_GELU_GAIN, first.bias * _QUICK_GELU_GAIN)
        second = linear_from(second.weight / _QUICK_GELU_GAIN, second.bias)
    return nn.Sequential(packed(first, activation), packed(second))
