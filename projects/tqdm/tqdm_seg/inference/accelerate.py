"""Inference-time transformations of a network. Each leaves the original as it is."""

from collections.abc import Callable

import torch
from timm.layers import Mlp
from timm.layers.activations import QuickGELU
from torch import Tensor, nn

from ..modeling.layers import copy_sharing_tensors, linear_from
from ..modeling.network import Network
from ..ops.cpu_attention import HAS_ONEDNN
from ..runtime import PRECISIONS

_QUICK_GELU_GAIN = 1.702
_Replace = Callable[[nn.Module], nn.Module | None]


def _rewrite(module: nn.Module, replace: _Replace) -> None:
    """Replaces submodules from the top down, and does not look inside a replacement."""
    for name, child in module.named_children():
        replacement = replace(child)
        if replacement is None:
            _rewrite(child, replace)
        else:
            setattr(module, name, replacement)


@torch.no_grad()
def fold(network: Network) -> Network:
    """Computes whatever does not depend on the image: text embeddings and composed weights."""
    network = copy_sharing_tensors(network).eval()
    _rewrite(network, lambda module: getattr(module, "folded", lambda: None)())
    return network


@torch.no_grad()
def accelerate(network: Network, device: torch.device, precision: str) -> Network:
    """A folded network, with weights laid out for the device. Run it under `autocast`."""
    dtype = PRECISIONS[precision]
    packs = device.type == "cpu" and HAS_ONEDNN and _onednn_supports(dtype)

    def converted(module: nn.Module) -> nn.Module | None:
        if getattr(module, "reads_weights", False):
            return module
        if packs and isinstance(module, Mlp) and isinstance(module.norm, nn.Identity):
            return _packed_mlp(module, dtype)
        if packs and isinstance(module, nn.Linear):
            return PackedLinear(module, dtype)
        if isinstance(module, nn.Linear | nn.Conv2d):  # cast once, instead of in every call
            layout = torch.channels_last if module.weight.ndim == 4 else torch.preserve_format
            weight = module.weight.to(dtype, memory_format=layout)
            module.weight = nn.Parameter(weight, requires_grad=False)
        return None

    network = fold(network)
    _rewrite(network, converted)
    # The rest is copied too, so that a memory-mapped checkpoint can be let go.
    for module in network.modules():
        for name, tensor in module.named_parameters(recurse=False):
            setattr(module, name, nn.Parameter(tensor.to(device, copy=True), requires_grad=False))
        for name, buffer in module.named_buffers(recurse=False):
            setattr(module, name, buffer.to(device, copy=True))
    return network


def _onednn_supports(dtype: torch.dtype) -> bool:
    is_bf16 = dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return dtype == torch.float32 or is_bf16


class PackedLinear(nn.Module):
    """A linear layer and its activation as one oneDNN call, on weights in oneDNN's own layout."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype, activation: str = "none") -> None:
        super().__init__()
        self.dtype, self.activation = dtype, activation
        self.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.to(dtype), 1024)
        self.bias = None if layer.bias is None else layer.bias.to(dtype, copy=True)

    def forward(self, x: Tensor) -> Tensor:
        algorithm = "none" if self.activation == "gelu" else ""  # the exact GELU
        return torch.ops.mkldnn._linear_pointwise(
            x.to(self.dtype), self.packed, self.bias, self.activation, [], algorithm
        )


def _packed_mlp(mlp: Mlp, dtype: torch.dtype) -> nn.Module | None:
    first, second = mlp.fc1, mlp.fc2
    activation = {nn.ReLU: "relu", nn.GELU: "gelu", QuickGELU: "swish"}.get(type(mlp.act))
    if activation is None or getattr(mlp.act, "approximate", "none") != "none":
        return None
    if activation == "swish":  # x sigmoid(a x) = swish(a x) / a
        first = linear_from(first.weight * _QUICK_GELU_GAIN, first.bias * _QUICK_GELU_GAIN)
        second = linear_from(second.weight / _QUICK_GELU_GAIN, second.bias)
    return nn.Sequential(PackedLinear(first, dtype, activation), PackedLinear(second, dtype))
