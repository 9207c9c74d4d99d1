"""SegFormer (Xie et al., 2021), and IBAFormer where intra-batch attention is switched on."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from timm.models import pvt_v2
from torch import Tensor, nn

from ..ops.cpu_attention import faster_attention
from .intra_batch import IntraBatchAttention, Mixing
from .layers import linear_from, per_cell, resize, run_layer, to_map, to_tokens
from .network import Network, Normalize
from .regularizers import pixel_loss

HEADS, REDUCTIONS = (1, 2, 5, 8), (8, 4, 2, 1)
_WIDE = (64, 128, 320, 512)
# name: (stage widths, stage depths, decoder width)
MIT_VARIANTS = {
    "b0": ((32, 64, 160, 256), (2, 2, 2, 2), 256),
    "b1": (_WIDE, (2, 2, 2, 2), 256),
    "b2": (_WIDE, (3, 4, 6, 3), 768),
    "b3": (_WIDE, (3, 4, 18, 3), 768),
    "b4": (_WIDE, (3, 8, 27, 3), 768),
    "b5": (_WIDE, (3, 6, 40, 3), 768),
}
MIN_SIDE = 32  # one cell of the last stage
_block_norm: Any = partial(nn.LayerNorm, eps=1e-6)


def create_mit(variant: str, *, drop_path: float = 0.1) -> pvt_v2.PyramidVisionTransformerV2:
    """MiT is PVTv2 with an MLP ratio of 4 in every stage."""
    widths, depths, _ = MIT_VARIANTS[variant]
    return pvt_v2.PyramidVisionTransformerV2(
        num_classes=0,
        depths=depths,
        embed_dims=widths,
        num_heads=HEADS,
        sr_ratios=REDUCTIONS,
        mlp_ratios=(4, 4, 4, 4),
        drop_path_rate=drop_path,
        norm_layer=_block_norm,
    )


class Fusion(nn.Module):
    """The decoder's projection, resizing, concatenation and 1x1 convolution.

    All four are affine, so each level takes one composed map at its own resolution.
    """

    def __init__(self, widths: Sequence[int], width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(level, width) for level in widths)
        self.fuse = nn.Linear(len(widths) * width, width, bias=False)  # reads the coarsest first

    def composed(self) -> list[tuple[Tensor, Tensor]]:
        slices = self.fuse.weight.chunk(len(self.projections), dim=1)[::-1]
        layers: Any = self.projections
        return [(s @ p.weight, F.linear(p.bias, s)) for s, p in zip(slices, layers, strict=True)]

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        maps = [partial(F.linear, weight=weight, bias=bias) for weight, bias in self.composed()]
        return _sum_levels(maps, levels)

    def folded(self) -> nn.Module:
        return _ComposedFusion(linear_from(weight, bias) for weight, bias in self.composed())


class _ComposedFusion(nn.ModuleList):
    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        return _sum_levels(self, levels)


def _sum_levels(layers: Any, levels: Sequence[Tensor]) -> Tensor:
    total, *coarser = (per_cell(layer, level) for layer, level in zip(layers, levels, strict=True))
    total = total.contiguous(memory_format=torch.channels_last)
    for level in coarser:
        total += resize(level, total.shape[-2:])
    return total


class SegFormer(Network):
    """Args:
    mixing: the kind of intra-batch attention, or None for the SegFormer baseline.
    stages: the encoder stages (from 1) whose attention it replaces.
    before_decoder: add one intra-batch layer to each level that the decoder reads.
    cross_sample_batch: mix this many windows at test time; 0 keeps them independent.
    """

    def __init__(
        self,
        *,
        normalize: Normalize,
        encoder: pvt_v2.PyramidVisionTransformerV2,
        classes: int,
        decoder_width: int,
        mixing: Mixing | None = None,
        stages: Sequence[int] = (1,),
        before_decoder: bool = True,
        cross_sample_batch: int = 0,
        recompute: bool = False,
    ) -> None:
        super().__init__()
        self.normalize, self.recompute = normalize, recompute
        self.encoder: Any = encoder
        self.window_batch = cross_sample_batch or None
        widths = [level["num_chs"] for level in encoder.feature_info]
        self.level_blocks = nn.ModuleList()
        self._fresh: tuple[str, ...] = ()
        if mixing is not None:
            attention = partial(
                IntraBatchAttention, mixing=mixing, cross_sample=bool(cross_sample_batch)
            )
            for index, shape in enumerate(zip(widths, HEADS, REDUCTIONS, strict=True)):
                stage: Any = encoder.stages[index]
                blocks = list(stage.blocks) if index + 1 in stages else []
                if before_decoder:
                    blocks.append(pvt_v2.Block(*shape[:2], norm_layer=_block_norm))
                    self.level_blocks.append(blocks[-1])
                for block in blocks:
                    block.attn = attention(*shape)
            self._fresh = tuple(
                f"{name}."
                for name, module in self.named_modules()
                if isinstance(module, IntraBatchAttention)
            )
        self.fusion = Fusion(widths, decoder_width)
        self.fusion_norm = nn.BatchNorm2d(decoder_width)
        self.dropout = nn.Dropout2d(0.1)
        self.classifier = nn.Linear(decoder_width, classes)
        nn.init.normal_(self.classifier.weight, std=0.01)
        nn.init.zeros_(self.classifier.bias)

    def forward(self, images: Tensor) -> Tensor:
        images = resize(images, [max(side, MIN_SIDE) for side in images.shape[-2:]])
        maps, levels = self.normalize(images), []
        # timm's own loop copies every stage to channels-first, which slows each convolution.
        for stage in self.encoder.stages:
            embed = stage.downsample or self.encoder.patch_embed
            maps = per_cell(stage.norm, self._run(stage.blocks, embed(maps).permute(0, 3, 1, 2)))
            levels.append(maps)
        for index, block in enumerate(self.level_blocks):
            levels[index] = self._run([block], levels[index])
        features = F.relu(self.fusion_norm(self.fusion(levels)), inplace=True)
        return per_cell(self.classifier, self.dropout(features)).float()

    def _run(self, blocks: Sequence[nn.Module], maps: Tensor) -> Tensor:
        def run_block(block: nn.Module, tokens: Tensor) -> Tensor:
            with faster_attention(tokens.device):
                return block(tokens, shape)

        # The residual stream of up to 40 blocks stays in fp32 under autocast.
        shape, tokens = list(maps.shape[-2:]), to_tokens(maps).to(self.normalize.mean.dtype)
        for block in blocks:
            tokens = run_layer(run_block, block, tokens, recompute=self.recompute)
        return to_map(tokens, shape)

    def losses(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"loss_pixel": pixel_loss(self(images), labels)}

    def is_pretrained(self, parameter_name: str) -> bool:
        return parameter_name.startswith("encoder.") and not parameter_name.startswith(self._fresh)
