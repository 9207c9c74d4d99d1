"""IBAFormer's attention across the samples of a batch (Sun et al., 2023).

The formulas are reconstructed from the paper's prose; docs/ibaformer.md says where they are ours.
"""

from typing import Literal

import torch.nn.functional as F
from timm.models import pvt_v2
from torch import Tensor, nn

from .layers import to_map, to_tokens

Mixing = Literal["miba", "eiba"]


class IntraBatchAttention(pvt_v2.Attention):
    """MiT's attention, with keys (and for MIBA, values) that come from the whole batch.

    Both kinds are self-attention for a batch of one, and in eval mode unless `cross_sample` is set.
    """

    def __init__(
        self, width: int, heads: int, reduction: int, *, mixing: Mixing, cross_sample: bool = False
    ) -> None:
        super().__init__(width, heads, reduction)
        self.mixing, self.cross_sample = mixing, cross_sample
        for layer in (self.q, self.kv, self.proj):
            nn.init.trunc_normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor, feat_size: list[int]) -> Tensor:
        mixes = (self.training or self.cross_sample) and x.shape[0] > 1
        source = x if self.sr is None else to_tokens(self.sr(to_map(x, feat_size)))
        if mixes and self.mixing == "miba":
            # The mean of the others commutes with the reduction, so it runs on fewer tokens.
            precise = source.float() if source.itemsize < 4 else source
            source = (precise.sum(0) - precise) / (len(x) - 1)
        if self.norm is not None:
            source = self.norm(source)
        query = self.q(x).unflatten(-1, (self.num_heads, -1)).transpose(1, 2)
        key, value = self.kv(source).unflatten(-1, (2, self.num_heads, -1)).permute(2, 0, 3, 1, 4)
        if mixes and self.mixing == "eiba":
            # sum_j q_i k_j^T = q_i (sum_j k_j)^T: one attention call instead of B^2 products.
            key = key.sum(0, keepdim=True).to(value.dtype).expand_as(value)
        mixed = F.scaled_dot_product_attention(query, key, value)
        return self.proj(mixed.transpose(1, 2).flatten(2))
