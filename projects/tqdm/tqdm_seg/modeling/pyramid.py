"""From four taps of a plain ViT to a feature pyramid at the decoder's width."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from .layers import cells_to_blocks, linear_from, per_cell


class Upsample(nn.Module):
    """A 2x2 transposed convolution, optionally followed by a 1x1 projection.

    Together they are one linear map from a cell to a 2x2 block. Composing the weights first
    avoids the wide, high-resolution map between them, in training too.
    """

    def __init__(self, width: int, projection: nn.Linear | None = None) -> None:
        super().__init__()
        self.neck = nn.ConvTranspose2d(width, width, kernel_size=2, stride=2)
        self.projection = projection

    def composed(self) -> tuple[Tensor, Tensor]:
        assert self.neck.bias is not None
        weight, bias = self.neck.weight.permute(2, 3, 0, 1), self.neck.bias  # (2, 2, in, out)
        if self.projection is not None:
            weight, bias = F.linear(weight, self.projection.weight), self.projection(bias)
        return weight.mT.flatten(0, 2), bias.repeat(4)

    def forward(self, maps: Tensor) -> Tensor:
        return cells_to_blocks(per_cell(lambda x: F.linear(x, *self.composed()), maps))

    def folded(self) -> nn.Module:
        return _ComposedUpsample(linear_from(*self.composed()))


class _ComposedUpsample(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.linear = linear

    def forward(self, maps: Tensor) -> Tensor:
        return cells_to_blocks(per_cell(self.linear, maps))


class Pyramid(nn.Module):
    """The necks P0 to P3 (4x, 2x, 1x and 1/2x the grid), each with its projection and norm."""

    def __init__(self, *, encoder_width: int, width: int) -> None:
        super().__init__()

        def projection(bias: bool = True) -> nn.Linear:
            layer = nn.Linear(encoder_width, width, bias)
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
            if bias:
                nn.init.zeros_(layer.bias)
            return layer

        self.p0_neck = nn.Sequential(
            Upsample(encoder_width), nn.BatchNorm2d(encoder_width), nn.GELU()
        )
        self.p0 = Upsample(encoder_width, projection(bias=False))
        self.p1 = Upsample(encoder_width, projection())
        self.p2, self.p3 = projection(), projection()
        self.groups = nn.ModuleList(group_norm(width) for _ in range(4))

    def forward(self, taps: Sequence[Tensor]) -> list[Tensor]:
        levels = (
            self.p0(self.p0_neck(taps[0])),
            self.p1(taps[1]),
            per_cell(self.p2, taps[2]),
            per_cell(self.p3, F.max_pool2d(taps[3], 2)),
        )
        return [norm(level) for norm, level in zip(self.groups, levels, strict=True)]


def group_norm(width: int) -> nn.GroupNorm:
    """Groups of 8 channels: Mask2Former's 32 groups at its width of 256."""
    return nn.GroupNorm(width // 8, width)
