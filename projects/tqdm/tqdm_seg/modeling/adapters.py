"""Low-rank adapters (LoRA) on a frozen ViT, merged into its weights for inference."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import FrozenLinear, linear_from


class AdaptedLinear(FrozenLinear):
    """y = (weight + up down) x + bias. Only `up` (out, rank) and `down` (rank, in) train."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias = layer.weight, layer.bias
        rank = min(rank, *layer.weight.shape)
        self.down = nn.Parameter(layer.weight.new_empty(rank, layer.in_features))
        self.up = nn.Parameter(layer.weight.new_zeros(layer.out_features, rank))
        nn.init.kaiming_uniform_(self.down, a=math.sqrt(5))

    @torch.no_grad()
    def take_minor_directions(self) -> None:
        """Moves the weight's smallest singular components into the adapter, as SoMA does."""
        if self.weight.is_meta:  # a checkpoint is about to fill it
            return
        left, values, right = torch.linalg.svd(self.weight, full_matrices=False)
        minor = slice(-len(self.down), None)
        roots = values[minor].sqrt()
        self.up.copy_(left[:, minor] * roots)
        self.down.copy_(roots[:, None] * right[minor])
        self.weight.data = self.weight - self.up @ self.down

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) + F.linear(F.linear(x, self.down), self.up)

    def folded(self) -> nn.Module:
        return linear_from(self.weight + self.up @ self.down, self.bias)


def add_adapters(block: nn.Module, rank: int, *, minor_start: bool) -> None:
    """Adapts every linear layer of a frozen block. What the block computes stays the same."""
    for parent in list(block.modules()):
        if hasattr(parent, "qkv_bias_separate"):  # or timm's EVA would read past the adapter
            parent.qkv_bias_separate = True  # type: ignore[assignment]
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Linear):
                adapted = AdaptedLinear(layer, rank)
                if minor_start:
                    adapted.take_minor_directions()
                setattr(parent, name, adapted)
