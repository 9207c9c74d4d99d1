"""The released code's context decoder, which lets the class embeddings look at the image."""

import torch
from timm.layers import Mlp
from torch import Tensor, nn

from .layers import Attention

DROPOUT = 0.1


class ContextLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.self_attn = Attention(width, heads, qkv_bias=False)
        self.cross_attn = Attention(width, heads, qkv_bias=False)
        self.mlp = Mlp(width, 4 * width, drop=DROPOUT)
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(width) for _ in range(3))
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, x: Tensor, memory: Tensor) -> Tensor:
        normed = self.norm1(x)
        x = x + self.dropout(self.self_attn(normed, normed, normed))
        x = x + self.dropout(self.cross_attn(self.norm2(x), memory, memory))
        return x + self.mlp(self.norm3(x))


class ContextDecoder(nn.Module):
    def __init__(self, *, joint_width: int, width: int, depth: int, heads: int = 4) -> None:
        super().__init__()
        self.memory_proj = nn.Sequential(
            nn.LayerNorm(joint_width), nn.Linear(joint_width, width), nn.LayerNorm(width)
        )
        self.text_proj = nn.Sequential(nn.LayerNorm(joint_width), nn.Linear(joint_width, width))
        self.layers = nn.ModuleList(ContextLayer(width, heads) for _ in range(depth))
        self.out_proj = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, joint_width))
        self.gamma = nn.Parameter(nn.init.trunc_normal_(torch.empty(joint_width)))
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.02)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, text: Tensor, image_tokens: Tensor) -> Tensor:
        """t (B, K, C), from t_0 (B, K, C) and the image's joint embeddings (B, 1 + h w, C)."""
        memory = self.memory_proj(image_tokens)
        x = self.text_proj(text)
        for layer in self.layers:
            x = layer(x, memory)
        return text + self.gamma * self.out_proj(x)
