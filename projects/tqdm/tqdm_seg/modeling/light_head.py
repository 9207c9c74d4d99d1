"""tqdm+: text queries on an encoder that knows no text, and a head that starts from their map."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import cells_to_blocks, per_cell, resize, to_map, to_tokens

QUERY_NORM = 5.0  # of a query before its projections; it sets how fast they start to matter


def stack_taps(taps: Sequence[Tensor]) -> Tensor:
    """(B, taps x width, h, w). Each is normalised, because a ViT's blocks differ in scale."""
    cells = [F.layer_norm(to_tokens(tap), [tap.shape[1]]) for tap in taps]
    return to_map(torch.cat(cells, -1), taps[0].shape[-2:])


class JointProjection(nn.Module):
    """A learned map into the text's space. Being linear, it keeps the encoder's own geometry."""

    def __init__(self, *, stacked_width: int, joint_width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(stacked_width, joint_width)

    def forward(self, taps: Sequence[Tensor]) -> Tensor:
        return per_cell(self.linear, stack_taps(taps))


class LightHead(nn.Module):
    """Each text query's mask: its score map at twice the resolution, plus a learned correction.

    The correction starts at zero, so no training is spent on finding the classes again.
    """

    def __init__(self, *, stacked_width: int, joint_width: int, width: int) -> None:
        super().__init__()
        self.upsample = nn.Linear(stacked_width, 4 * width)
        self.text_values = nn.Linear(joint_width, width)
        self.smooth = nn.Sequential(
            nn.GELU(), nn.Conv2d(width, width // 2, 3, padding=1),
            nn.GELU(), nn.Conv2d(width // 2, width // 2, 3, padding=1), nn.GELU(),
        )  # fmt: skip
        self.mask_embed = nn.Linear(joint_width, width // 2, bias=False)
        nn.init.zeros_(self.mask_embed.weight)

    def forward(self, taps: Sequence[Tensor], text: Tensor, logits: Tensor) -> Tensor:
        """(B, K, 2h, 2w) from t (B, K, C) and the score map's logits (B, K, h, w)."""
        # CLIP's embeddings are nearly parallel; what tells classes apart is the remainder.
        queries = QUERY_NORM * F.normalize(text - text.mean(1, keepdim=True), dim=-1)
        pixels = cells_to_blocks(per_cell(self.upsample, stack_taps(taps)))
        size = pixels.shape[-2:]
        # Text-to-pixel attention (Eqs. 2 and 3), with the score map as its weights.
        attended = to_tokens(logits.softmax(1)) @ self.text_values(queries)
        pixels = self.smooth(pixels + resize(to_map(attended, logits.shape[-2:]), size))
        correction = self.mask_embed(queries) @ to_tokens(pixels).mT
        return resize(logits, size) + correction.unflatten(2, size)
