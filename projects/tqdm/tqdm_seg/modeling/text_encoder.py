"""The frozen text encoder E_T and the learnable prompt (tqdm, Eq. 1)."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ..errors import UserError
from ..ops.cpu_attention import faster_attention
from .layers import QuickGELU

START, END, VOCABULARY = 49406, 49407, 49408


@functools.cache
def _tokenizer() -> Any:
    from open_clip import SimpleTokenizer  # only here, so the networks import without open_clip

    return SimpleTokenizer()


def tokenize(texts: Sequence[str], *, limit: int, gap: int = 0) -> Tensor:
    """(len(texts), longest) IDs: start, `gap` places for a prompt, the text, end, zeros."""
    rows = []
    for text in texts:
        row = [START, *[0] * gap, *_tokenizer().encode(text), END]
        if len(row) > limit:
            raise UserError(
                f"{text!r} is too long: with its prompt it has {len(row)} tokens, "
                f"and the text encoder takes {limit}."
            )
        rows.append(torch.tensor(row, device="cpu"))
    return pad_sequence(rows, batch_first=True)


class TextEncoder(nn.Module):
    """CLIP's text tower, in timm's blocks."""

    def __init__(
        self, *, width: int, depth: int, heads: int, context_length: int, quick_gelu: bool
    ) -> None:
        super().__init__()
        self.width = width
        self.token_embedding = nn.Embedding(VOCABULARY, width)
        self.pos_embed = nn.Parameter(0.01 * torch.randn(context_length, width))
        activation = QuickGELU if quick_gelu else nn.GELU
        self.blocks = nn.ModuleList(
            Block(width, heads, qkv_bias=True, act_layer=activation, norm_layer=nn.LayerNorm)
            for _ in range(depth)
        )
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, width, bias=False)
        self.requires_grad_(False)

    def forward(self, tokens: Tensor, prompt: Tensor | None = None) -> Tensor:
        """(K, C) embeddings of (K, length) token IDs. A prompt (n, C) fills places 1 to n."""
        x = self.token_embedding(tokens)
        if prompt is not None:
            x = torch.cat([x[:, :1], prompt.expand(len(x), -1, -1), x[:, 1 + len(prompt) :]], 1)
        x = x + self.pos_embed[: x.shape[1]]
        with faster_attention(x.device):
            for block in self.blocks:
                x = block(x, is_causal=True)
        ends = tokens.argmax(1)  # the end token has the highest ID
        return self.head(self.norm(x[torch.arange(len(x), device=x.device), ends]))


class ClassEmbeddings(nn.Module):
    """One embedding per class, before it has seen an image: here, a plain (K, C) table."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = nn.Parameter(table)

    def forward(self) -> Tensor:
        return self.table


class PromptedClasses(nn.Module):
    """t_0: the class names behind a learnable prompt or, at length 0, in the fixed template."""

    name_tokens: Tensor
    template_tokens: Tensor
    _templated: Tensor | None

    def __init__(
        self,
        encoder: TextEncoder,
        *,
        name_tokens: Tensor,
        template_tokens: Tensor,
        prompt_length: int,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.prompt = None
        if prompt_length:
            prompt = nn.init.trunc_normal_(torch.empty(prompt_length, encoder.width))
            self.prompt = nn.Parameter(prompt)
        self.register_buffer("name_tokens", name_tokens, persistent=False)
        self.register_buffer("template_tokens", template_tokens, persistent=False)
        self.register_buffer("_templated", None, persistent=False)
        self.register_load_state_dict_post_hook(_forget_templated)

    def forward(self) -> Tensor:
        if self.prompt is None:
            return self.templated()
        return self.encoder(self.name_tokens, self.prompt)

    def templated(self) -> Tensor:
        """T_0, not normalised. The encoder is frozen, so it is computed once."""
        if self._templated is None:
            with torch.no_grad(), torch.autocast(self.template_tokens.device.type, enabled=False):
                self._templated = self.encoder(self.template_tokens)
        return self._templated

    def folded(self) -> nn.Module:
        return ClassEmbeddings(self().detach())


def _forget_templated(module: PromptedClasses, incompatible_keys: Any) -> None:
    module._templated = None


def score_map(text: Tensor, dense: Tensor) -> Tensor:
    """S: the cosines (B, K, h, w) between (B, K, C) embeddings and (B, C, h, w) maps, in fp32."""
    with torch.autocast(dense.device.type, enabled=False):
        cells = F.normalize(dense.flatten(2).mT.float(), dim=-1)
        return (F.normalize(text.float(), dim=-1) @ cells.mT).unflatten(2, dense.shape[-2:])
