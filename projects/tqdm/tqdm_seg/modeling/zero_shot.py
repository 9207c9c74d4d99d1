"""Segmentation with no training, by CLIP's dense image-text similarity (tqdm, Appendix A).

CLIP's last attention mixes the whole image into every patch, which blurs it. As in ProxyCLIP
(Lan et al., 2024), DINOv2's patch affinities take its place, with no residual and no MLP.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .image_encoder import ImageEncoder
from .layers import resize, to_map, to_tokens
from .network import CLIP_MEAN, CLIP_STD, IMAGENET_MEAN, IMAGENET_STD, Network, Normalize
from .text_encoder import TextEncoder, score_map, tokenize

LOGIT_SCALE = 100  # CLIP's own
# A patch attends to those whose cosine exceeds this multiple of the mean, with this sharpness.
AFFINITY_THRESHOLD, AFFINITY_GAIN = 1.2, 3.0


@torch.no_grad()
def embed_phrases(encoder: TextEncoder, phrases: Sequence[str], templates: Sequence[str]) -> Tensor:
    """(len(phrases), C): the mean direction of each phrase over the templates."""
    total = torch.tensor(0.0)
    for template in templates:
        sentences = [template.replace("{}", phrase) for phrase in phrases]
        total = total + F.normalize(encoder(tokenize(sentences, limit=len(encoder.pos_embed))))
    return F.normalize(total)


class ZeroShot(Network):
    """`phrases` (P, C) embed the names and synonyms; `members` (K, n) lists each class's rows."""

    phrases: Tensor
    members: Tensor

    def __init__(
        self, *, clip: ImageEncoder, guide: ImageEncoder, phrases: Tensor, members: Tensor
    ) -> None:
        super().__init__()
        self.clip, self.normalize_clip = clip, Normalize(CLIP_MEAN, CLIP_STD)
        self.guide, self.normalize_guide = guide, Normalize(IMAGENET_MEAN, IMAGENET_STD)
        self.register_buffer("phrases", phrases)
        self.register_buffer("members", members)

    def forward(self, images: Tensor) -> Tensor:
        guide = self.guide(self.normalize_guide(images)).dense
        grid = guide.shape[-2:]
        cells = F.normalize(to_tokens(guide), dim=-1)
        affinity = (cells @ cells.mT).float()  # (B, h w, h w)
        threshold = (AFFINITY_THRESHOLD * affinity.mean((1, 2), keepdim=True)).clamp(max=0.9)
        logits = torch.where(affinity > threshold, AFFINITY_GAIN * affinity, -1e4)
        mixed = logits.softmax(-1) @ to_tokens(resize(self._values(images), grid))
        dense = to_map(self.clip.trunk.head(self.clip.trunk.norm(mixed)), grid)
        cosines = score_map(self.phrases[None], dense)
        return LOGIT_SCALE * cosines[:, self.members].amax(2)

    def _values(self, images: Tensor) -> Tensor:
        """(B, width, h, w): what CLIP's last attention gives if each patch attends to itself."""
        *blocks, last = self.clip.trunk.blocks
        tokens, grid, rope = self.clip.embed(self.normalize_clip(images))
        for block in blocks:
            tokens = self.clip.run_block(block, tokens, rope)
        values = last.attn.qkv(last.norm1(tokens[:, 1:])).chunk(3, dim=-1)[2]
        return to_map(last.attn.proj(values), grid)
