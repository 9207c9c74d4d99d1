"""Small layers that several decoders share."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import Mlp
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


def resize(maps: Tensor, size: Sequence[int]) -> Tensor:
    if tuple(maps.shape[-2:]) == tuple(size):
        return maps
    return F.interpolate(maps, size=tuple(size), mode="bilinear", align_corners=False)


def to_map(tokens: Tensor, shape: Sequence[int]) -> Tensor:
    """(B, h w, C) to (B, C, h, w), as a channels-last view."""
    return tokens.unflatten(1, tuple(shape)).permute(0, 3, 1, 2)


def to_tokens(maps: Tensor) -> Tensor:
    """(B, C, h, w) to (B, h w, C)."""
    return maps.flatten(2).transpose(1, 2)


def per_cell(layer: Callable[[Tensor], Tensor], maps: Tensor) -> Tensor:
    """Applies a layer of (..., C) tensors to each cell of (B, C, h, w) maps."""
    return layer(maps.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def cells_to_blocks(maps: Tensor) -> Tensor:
    """(B, 2 2 C, h, w) to (B, C, 2h, 2w), channels last."""
    batch, channels, height, width = maps.shape
    blocks = maps.permute(0, 2, 3, 1).unflatten(3, (2, 2, channels // 4)).transpose(2, 3)
    return blocks.reshape(batch, 2 * height, 2 * width, channels // 4).permute(0, 3, 1, 2)


def linear_from(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=bias is not None, device="meta")
    layer.weight = nn.Parameter(weight.detach(), requires_grad=False)
    if bias is not None:
        layer.bias = nn.Parameter(bias.detach(), requires_grad=False)
    return layer


def copy_sharing_tensors[M: nn.Module](module: M, frozen_only: bool = False) -> M:
    """A copy whose submodules can be replaced, at no cost in memory."""
    tensors = [*module.parameters(), *module.buffers()]
    shared = {id(t): t for t in tensors if not (frozen_only and t.requires_grad)}
    return copy.deepcopy(module, shared)


def run_layer(layer: Callable[..., Tensor], *inputs: Any, recompute: bool) -> Tensor:
    """With `recompute`, the backward pass runs the layer again instead of keeping its insides."""
    if recompute and torch.is_grad_enabled():
        return checkpoint(layer, *inputs, use_reentrant=False)
    return layer(*inputs)


def sine_positions(shape: Sequence[int], width: int, device: torch.device) -> Tensor:
    """Mask2Former's position code, (h w, width): half for the row, then half for the column."""
    periods = 10000 ** (torch.arange(width // 4, device=device) / (width // 4))
    codes = []
    for size in shape:
        angles = (torch.arange(size, device=device) + 1) * (2 * math.pi / (size + 1e-6))
        angles = angles[:, None] / periods
        codes.append(torch.stack([angles.sin(), angles.cos()], -1).flatten(1))
    rows, columns = torch.broadcast_tensors(codes[0][:, None], codes[1][None])
    return torch.cat([rows, columns], -1).flatten(0, 1)


def feed_forward(width: int, hidden: int) -> Mlp:
    return Mlp(width, hidden, act_layer=nn.ReLU)


class QuickGELU(nn.Module):
    """CLIP's x sigmoid(a x), as swish(a x) / a: it keeps one tensor fewer for the backward pass."""

    GAIN = 1.702

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(self.GAIN * x).div_(self.GAIN)


class FrozenLinear(nn.Linear):
    """Keeps its weight in autocast's format; autocast would convert it again in every step."""

    _converted: tuple[object, Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        if not torch.is_autocast_enabled(x.device.type):
            return super().forward(x)
        dtype = torch.get_autocast_dtype(x.device.type)
        stamp = dtype, self.weight.data_ptr(), self.weight._version
        if self._converted is None or self._converted[0] != stamp:
            self._converted = stamp, self.weight.to(dtype)
        return F.linear(x, self._converted[1], self.bias)


class Attention(nn.Module):
    """nn.MultiheadAttention, with the same initialisation, made of separate linear layers."""

    def __init__(self, width: int, heads: int, *, qkv_bias: bool = True) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj, self.k_proj, self.v_proj = (nn.Linear(width, width, qkv_bias) for _ in "qkv")
        self.proj = nn.Linear(width, width)
        for layer in (self.q_proj, self.k_proj, self.v_proj):
            nn.init.xavier_uniform_(layer.weight, gain=0.5**0.5)  # as one (3 width, width) matrix
        for layer in (self.q_proj, self.k_proj, self.v_proj, self.proj):
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)

    def split_heads(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2)  # (B, heads, N, channels)

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None = None
    ) -> Tensor:
        mixed = F.scaled_dot_product_attention(
            self.split_heads(self.q_proj(query)),
            self.split_heads(self.k_proj(key)),
            self.split_heads(self.v_proj(value)),
            attn_mask=allowed,
        )
        return self.proj(mixed.transpose(1, 2).flatten(2))
