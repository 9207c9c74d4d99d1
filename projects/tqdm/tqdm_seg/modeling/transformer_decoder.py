"""Mask2Former's masked-attention decoder, started from textual object queries."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .layers import Attention, feed_forward, resize, sine_positions, to_tokens
from .pixel_decoder import LEVELS, PixelFeatures


class Predictions(NamedTuple):
    """One output for the initial queries and one per layer, or only the last of them."""

    class_logits: Tensor  # (B, outputs, K, K + 1); the last column is "no object"
    mask_logits: Tensor  # (B, outputs, K, h, w)


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.cross_attn, self.cross_norm = Attention(width, heads), nn.LayerNorm(width)
        self.self_attn, self.self_norm = Attention(width, heads), nn.LayerNorm(width)
        self.ffn, self.ffn_norm = feed_forward(width, hidden), nn.LayerNorm(width)

    def forward(
        self, q: Tensor, positions: Tensor, keys: Tensor, values: Tensor, allowed: Tensor
    ) -> Tensor:
        q = self.cross_norm(q + self.cross_attn(q + positions, keys, values, allowed))
        q = self.self_norm(q + self.self_attn(q + positions, q + positions, q))
        return self.ffn_norm(q + self.ffn(q))


class TransformerDecoder(nn.Module):
    def __init__(
        self, *, classes: int, joint_width: int, width: int, depth: int, heads: int, hidden: int
    ) -> None:
        super().__init__()
        self.text_proj = nn.Sequential(
            nn.Linear(joint_width, width), nn.ReLU(), nn.Linear(width, width)
        )
        self.query_embed = nn.Parameter(torch.randn(classes, width))
        self.level_embed = nn.Parameter(torch.randn(LEVELS, width))
        self.layers = nn.ModuleList(DecoderLayer(width, heads, hidden) for _ in range(depth))
        self.post_norm = nn.LayerNorm(width)
        self.cls_embed = nn.Linear(width, classes + 1)
        self.mask_embed = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(),
            nn.Linear(width, width),
        )  # fmt: skip

    def forward(self, text: Tensor, pixels: PixelFeatures, *, every_output: bool) -> Predictions:
        levels = []
        for memory, embedding in zip(pixels.memories, self.level_embed, strict=True):
            width, *shape = memory.shape[1:]
            values = to_tokens(memory) + embedding.to(memory.dtype)
            keys = values + sine_positions(shape, width, memory.device).to(memory.dtype)
            # Resizing is linear, so resizing Z once stands in for resizing every layer's masks.
            levels.append((keys, values, to_tokens(resize(pixels.embeddings.detach(), shape))))

        queries = [self.text_proj(text).float()]  # (B, K, D)
        for index, layer in enumerate(self.layers):
            keys, values, cells = levels[index % LEVELS]
            with torch.no_grad():
                allowed = self.mask_embed(self.post_norm(queries[-1])) @ cells.mT >= 0
                allowed = allowed | ~allowed.any(-1, keepdim=True)  # an empty mask sees everything
            queries.append(layer(queries[-1], self.query_embed, keys, values, allowed[:, None]))

        normed = self.post_norm(torch.stack(queries if every_output else queries[-1:], 1))
        masks = self.mask_embed(normed).flatten(1, 2) @ to_tokens(pixels.embeddings).mT
        masks = masks.unflatten(2, pixels.embeddings.shape[-2:]).unflatten(1, normed.shape[1:3])
        return Predictions(self.cls_embed(normed).float(), masks.float())


def class_scores(predictions: Predictions) -> Tensor:
    """(B, K, h, w): each query of the last output votes with its class probabilities and mask."""
    votes = predictions.class_logits[:, -1].softmax(-1)[..., :-1]
    masks = predictions.mask_logits[:, -1].sigmoid()
    with torch.autocast(masks.device.type, enabled=False):
        return (votes.mT @ masks.flatten(2)).unflatten(2, masks.shape[-2:])
