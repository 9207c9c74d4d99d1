"""The image encoder E_I: any timm ViT (CLIP, EVA02-CLIP, DINOv2) behind one contract."""

from typing import Any, NamedTuple

import timm
import torch
import torch.nn.functional as F
from timm.layers import activations, resample_abs_pos_embed
from timm.models import Eva, VisionTransformer
from torch import Tensor, nn

from ..errors import UserError, suggestion
from ..ops.cpu_attention import faster_attention
from .layers import QuickGELU, run_layer, to_map, to_tokens


class ImageFeatures(NamedTuple):
    taps: list[Tensor]  # the raw outputs of four blocks, each (B, width, h, w)
    class_token: Tensor  # (B, C), in the joint image-text space if the encoder has one
    dense: Tensor  # (B, C, h, w), likewise


def create_trunk(name: str, *, joint_width: int, **options: Any) -> VisionTransformer | Eva:
    """A timm ViT whose head maps to the joint space; with a `joint_width` of 0 it has no head."""
    if not timm.is_model(name):
        raise UserError(f"timm has no model {name!r}.{suggestion(name, timm.list_models())}")
    refusal = f"The image encoder must be a plain ViT with a class token, and {name!r} is not."
    try:
        trunk = timm.create_model(name, num_classes=joint_width, dynamic_img_size=True, **options)
    except TypeError as error:
        raise UserError(refusal) from error
    if not isinstance(trunk, VisionTransformer | Eva) or trunk.cls_token is None:
        raise UserError(refusal)
    if not isinstance(trunk.fc_norm, nn.Identity):  # timm moved the final norm behind its pooling
        raise UserError(f"{name!r} pools its tokens, so it has no dense final norm.")
    if joint_width and isinstance(trunk, VisionTransformer):
        trunk.head.register_parameter("bias", None)  # CLIP's projection has none
    for module in list(trunk.modules()):
        if isinstance(getattr(module, "act", None), activations.QuickGELU):
            module.act = QuickGELU()
    return trunk


def interpolation_for(trunk: nn.Module) -> str:
    """How the position table is resized; for CLIP and EVA02, as in the released code."""
    return "bicubic" if isinstance(getattr(trunk, "norm_pre", None), nn.Identity) else "bilinear"


def aligned_side(side: float, patch: int) -> int:
    """The nearest size with an even number of patches, so the pooled level is aligned too."""
    return max(1, round(side / (2 * patch))) * 2 * patch


class ImageEncoder(nn.Module):
    """Args:
    scale: images are enlarged by this factor first, for a finer grid.
    align_patches: resize images to a whole number of patches. Otherwise the remainder is
        dropped and the grid stretched over it, as the authors' checkpoints were trained.
    """

    def __init__(
        self,
        trunk: VisionTransformer | Eva,
        *,
        scale: float = 1.0,
        align_patches: bool = True,
        recompute: bool = False,
    ) -> None:
        super().__init__()
        self.trunk: Any = trunk
        self.scale, self.align_patches, self.recompute = scale, align_patches, recompute
        self.patch: int = self.trunk.patch_embed.patch_size[0]
        self.width: int = trunk.embed_dim
        self.output_width: int = trunk.num_classes or trunk.embed_dim
        depth = len(trunk.blocks)
        self.tapped = [max(0, depth * sixths // 6 - 1) for sixths in (2, 3, 4, 6)]

    def forward(self, images: Tensor) -> ImageFeatures:
        tokens, grid, rope = self.embed(images)
        prefix = self.trunk.num_prefix_tokens
        outputs = {}
        for index, block in enumerate(self.trunk.blocks):
            tokens = run_layer(self.run_block, block, tokens, rope, recompute=self.recompute)
            if index in self.tapped:
                outputs[index] = to_map(tokens[:, prefix:], grid)
        final = self.trunk.head(self.trunk.norm(tokens))
        taps = [outputs[index] for index in self.tapped]
        return ImageFeatures(taps, final[:, 0], to_map(final[:, prefix:], grid))

    @staticmethod
    def run_block(block: nn.Module, tokens: Tensor, rope: Tensor | None) -> Tensor:
        with faster_attention(tokens.device):
            return block(tokens) if rope is None else block(tokens, rope=rope)

    def embed(self, images: Tensor) -> tuple[Tensor, list[int], Tensor | None]:
        """The first block's input (B, prefix + h w, width), the grid (h, w) and its rotations."""
        trunk = self.trunk
        patches = trunk.patch_embed.proj(self._fit(images))
        grid = list(patches.shape[-2:])
        learned = [token for token in (trunk.cls_token, trunk.reg_token) if token is not None]
        prefix = torch.cat(learned, 1).expand(images.shape[0], -1, -1)
        tokens = torch.cat([prefix, trunk.patch_embed.norm(to_tokens(patches))], 1)
        if trunk.pos_embed is not None:
            positions = resample_abs_pos_embed(
                trunk.pos_embed,
                grid,
                trunk.patch_embed.grid_size,
                num_prefix_tokens=0 if trunk.no_embed_class else trunk.num_prefix_tokens,
                interpolation=interpolation_for(trunk),
                antialias=False,
            )
            tokens = tokens + F.pad(positions, (0, 0, tokens.shape[1] - positions.shape[1], 0))
        rope = getattr(trunk, "rope", None)
        return trunk.norm_pre(tokens), grid, None if rope is None else rope.get_embed(grid)

    def _fit(self, images: Tensor) -> Tensor:
        if self.align_patches:
            size = [aligned_side(side * self.scale, self.patch) for side in images.shape[-2:]]
        else:
            size = [max(round(side * self.scale), 2 * self.patch) for side in images.shape[-2:]]
        if size == list(images.shape[-2:]):
            return images
        return F.interpolate(images, size, mode="bicubic", align_corners=False)
