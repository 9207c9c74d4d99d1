"""The deformable pixel decoder with text-to-pixel attention (tqdm, Sec. 4.1)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops import ms_deform_attn
from .layers import Attention, feed_forward, resize, run_layer, sine_positions, to_map, to_tokens
from .pyramid import group_norm

LEVELS = 3
Shapes = list[tuple[int, int]]


class PixelFeatures(NamedTuple):
    memories: list[Tensor]  # M_0 to M_2, coarsest first, each (B, D, h, w)
    embeddings: Tensor  # Z, (B, D, h, w) at P0's resolution


class Levels(NamedTuple):
    """Where the three maps' tokens lie, as (x, y) in fp32. A map spans [0, 1]."""

    shapes: Shapes
    centres: Tensor  # (S, 2)
    cell_sizes: Tensor  # (LEVELS, 2)

    @classmethod
    def of(cls, shapes: Shapes, device: torch.device) -> "Levels":
        grids = [_cell_centres(shape, device) for shape in shapes]
        return cls(shapes, torch.cat(grids), 2 * torch.stack([grid[0] for grid in grids]))


class DeformableAttention(nn.Module):
    def __init__(self, width: int, heads: int, points: int = 4) -> None:
        super().__init__()
        self.layout = heads, LEVELS, points
        self.sampling_offsets = nn.Linear(width, heads * LEVELS * points * 2)
        self.attention_weights = nn.Linear(width, heads * LEVELS * points)
        self.value_proj = nn.Linear(width, width)
        self.output_proj = nn.Linear(width, width)

        for layer in (self.sampling_offsets, self.attention_weights):
            nn.init.zeros_(layer.weight)
        for layer in (self.value_proj, self.output_proj):
            nn.init.xavier_uniform_(layer.weight)
        for layer in (self.attention_weights, self.value_proj, self.output_proj):
            nn.init.zeros_(layer.bias)
        # Each head starts out looking along its own direction, one cell further with each point.
        angles = torch.arange(heads) * (2 * math.pi / heads)
        directions = F.normalize(torch.stack([angles.cos(), angles.sin()], -1), p=math.inf)
        offsets = directions[:, None, None] * torch.arange(1, points + 1)[:, None]
        self.sampling_offsets.bias = nn.Parameter(offsets.repeat(1, LEVELS, 1, 1).flatten())

    def forward(self, query: Tensor, value: Tensor, levels: Levels) -> Tensor:
        heads, _, points = self.layout
        # Flat and repeated, so that the sum below runs over long contiguous rows.
        cell_sizes = levels.cell_sizes.repeat(heads, points).view(heads, -1)
        offsets = self.sampling_offsets(query).unflatten(-1, (heads, -1)).to(cell_sizes.dtype)
        origins = levels.centres.repeat(1, LEVELS * points)[:, None]
        locations = torch.addcmul(origins, offsets, cell_sizes)
        # With the tokens last, the softmax is vectorised; over a last axis of 12 it is not.
        logits = self.attention_weights(query).mT.contiguous()
        weights = logits.unflatten(1, (heads, -1)).softmax(2).flatten(1, 2).mT.contiguous()
        sampled = ms_deform_attn(
            self.value_proj(value).unflatten(-1, (heads, -1)),
            levels.shapes,
            locations.unflatten(-1, (LEVELS, points, 2)),
            weights.unflatten(-1, self.layout),
        )
        return self.output_proj(sampled)


class TextToPixelAttention(Attention):
    """Eqs. 2 and 3. With few classes, the projections of the many pixels move to the few keys."""

    reads_weights = True  # so its linear layers must stay as they are

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None = None
    ) -> Tensor:
        classes, width = key.shape[1:]
        if allowed is not None or self.heads * classes > width:
            return super().forward(query, key, value, allowed)
        keys = self.split_heads(self.k_proj(key)) * (width // self.heads) ** -0.5
        values = self.split_heads(self.v_proj(value))  # (B, heads, K, channels)
        by_head = self.heads, -1
        wide_keys = (keys @ self.q_proj.weight.unflatten(0, by_head)).flatten(1, 2)
        key_bias = (keys @ self.q_proj.bias.unflatten(0, by_head)[..., None]).flatten(1, 2)
        wide_values = (values @ self.proj.weight.T.unflatten(0, by_head)).flatten(1, 2)
        logits = torch.baddbmm(key_bias, wide_keys, query.mT)  # (B, heads K, S)
        weights = logits.unflatten(1, by_head).softmax(2).flatten(1, 2)
        return torch.baddbmm(self.proj.bias, weights.mT, wide_values)


class PixelLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, text_to_pixel: bool) -> None:
        super().__init__()
        self.deform, self.deform_norm = DeformableAttention(width, heads), nn.LayerNorm(width)
        if text_to_pixel:
            self.text_attn, self.text_norm = TextToPixelAttention(width, heads), nn.LayerNorm(width)
        self.ffn, self.ffn_norm = feed_forward(width, hidden), nn.LayerNorm(width)

    def forward(
        self, z: Tensor, positions: Tensor, levels: Levels, text: tuple[Tensor, Tensor] | None
    ) -> Tensor:
        z = self.deform_norm(z + self.deform(z + positions, z, levels))
        if text is not None:
            z = self.text_norm(z + self.text_attn(z + positions, *text))
        # Its hidden layer is the largest activation, and one product brings it back.
        return self.ffn_norm(z + run_layer(self.ffn, z, recompute=z.is_cpu))


class PixelDecoder(nn.Module):
    def __init__(
        self,
        *,
        classes: int,
        joint_width: int,
        width: int,
        depth: int,
        heads: int,
        hidden: int,
        text_to_pixel: bool = True,
        recompute: bool = False,
    ) -> None:
        super().__init__()
        self.text_to_pixel, self.recompute = text_to_pixel, recompute
        self.level_encoding = nn.Parameter(torch.randn(LEVELS, width))
        if text_to_pixel:
            self.text_proj = nn.Linear(joint_width, width)
            self.text_positions = nn.Parameter(torch.randn(classes, width))
        self.layers = nn.ModuleList(
            PixelLayer(width, heads, hidden, text_to_pixel) for _ in range(depth)
        )
        self.post_norm = nn.LayerNorm(width)
        smoothing = nn.Conv2d(width, width, 3, padding=1, bias=False)
        nn.init.kaiming_normal_(smoothing.weight, mode="fan_out", nonlinearity="relu")
        self.output_conv = nn.Sequential(smoothing, group_norm(width), nn.ReLU(inplace=True))
        self.mask_feature = nn.Linear(width, width)

    def forward(self, pyramid: Sequence[Tensor], text: Tensor) -> PixelFeatures:
        """`pyramid` is P0 to P3 at the decoder's width, and `text` is t, (B, K, C)."""
        maps = pyramid[:0:-1]
        shapes = [(level.shape[2], level.shape[3]) for level in maps]
        z = torch.cat([to_tokens(level) for level in maps], 1)  # (B, S, D)
        positions = torch.cat(
            [
                sine_positions(shape, z.shape[-1], z.device) + encoding
                for shape, encoding in zip(shapes, self.level_encoding, strict=True)
            ]
        ).to(z.dtype)
        levels = Levels.of(shapes, z.device)
        keys_and_values = None
        if self.text_to_pixel:
            cluster_centres = self.text_proj(text)
            keys_and_values = cluster_centres + self.text_positions, cluster_centres
        for layer in self.layers:
            z = run_layer(layer, z, positions, levels, keys_and_values, recompute=self.recompute)
        parts = self.post_norm(z).split([height * width for height, width in shapes], 1)
        memories = [to_map(part, shape) for part, shape in zip(parts, shapes, strict=True)]
        size = pyramid[0].shape[-2:]
        fine = self.output_conv(pyramid[0] + resize(memories[-1], size))
        return PixelFeatures(memories, to_map(self.mask_feature(to_tokens(fine)), size))


def _cell_centres(shape: tuple[int, int], device: torch.device) -> Tensor:
    y, x = ((torch.arange(size, device=device) + 0.5) / size for size in shape)
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).flatten(0, 1)
