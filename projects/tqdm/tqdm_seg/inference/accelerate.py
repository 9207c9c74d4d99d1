"""Inference-time transformations of a network. Each leaves the original as it is."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..modeling.layers import copy_sharing_tensors
from ..modeling.network import Network
from ..runtime import HAS_ONEDNN, float_type
from .packed import pack

_Replace = Callable[[nn.Module], nn.Module | None]


def _rewrite(module: nn.Module, replace: _Replace) -> None:
    """Replaces submodules from the top down, and does not look inside a replacement."""
    for name, child in module.named_children():
        replacement = replace(child)
        if replacement is None:
            _rewrite(child, replace)
        else:
            setattr(module, name, replacement)


def _replace_parameters(network: nn.Module, replace: Callable[[Tensor], Tensor]) -> None:
    for module in network.modules():
        for name, tensor in module.named_parameters(recurse=False):
            setattr(module, name, nn.Parameter(replace(tensor), requires_grad=False))


@torch.no_grad()
def fold(network: Network) -> Network:
    """Computes whatever does not depend on the image: text embeddings and composed weights."""

    def folded(module: Any) -> nn.Module | None:
        if not hasattr(module, "folded"):
            return None
        # MKL's rounding depends on alignment, and a safetensors file maps its tensors anywhere.
        _replace_parameters(module, lambda t: t.clone() if t.data_ptr() % 64 else t)
        return module.folded()

    network = copy_sharing_tensors(network).eval()
    _rewrite(network, folded)
    return network


@torch.no_grad()
def accelerate(network: Network, device: torch.device, precision: str) -> Network:
    """A folded network, with weights laid out for the device. Run it under `autocast`."""
    dtype = float_type(device, precision)
    packs = device.type == "cpu" and HAS_ONEDNN and _onednn_supports(dtype)

    def converted(module: nn.Module) -> nn.Module | None:
        if getattr(module, "reads_weights", False):
            return module
        if packs and (packed := pack(module, dtype, int8=precision == "int8")) is not None:
            return packed
        if isinstance(module, nn.Linear | nn.Conv2d):  # cast once, instead of in every call
            layout = torch.channels_last if module.weight.ndim == 4 else torch.preserve_format
            weight = module.weight.to(dtype, memory_format=layout)
            module.weight = nn.Parameter(weight, requires_grad=False)
        return None

    network = fold(network)
    _rewrite(network, converted)
    # The rest is copied too, so that a memory-mapped checkpoint can be let go.
    _replace_parameters(network, lambda tensor: tensor.to(device, copy=True))
    for module in network.modules():
        for name, buffer in module.named_buffers(recurse=False):
            setattr(module, name, buffer.to(device, copy=True))
    return network


def _onednn_supports(dtype: torch.dtype) -> bool:
    is_bf16 = dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return dtype == torch.float32 or is_bf16
