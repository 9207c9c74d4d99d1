"""The three losses that keep vision and language aligned (tqdm, Sec. 4.2)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..classes import IGNORE
from .layers import resize


def language_loss(text: Tensor, templated: Tensor) -> Tensor:
    """Eq. 5: each of (B, K, C) embeddings stays closest to its own row of T_0, (K, C)."""
    cosines = F.normalize(text.float(), dim=-1) @ F.normalize(templated, dim=-1).T
    classes = torch.arange(len(templated), device=text.device).expand(len(text), -1)
    return F.cross_entropy(cosines.mT, classes)


def pixel_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Eq. 6: cross-entropy at the labels' size, divided by all pixels, ignored ones included."""
    logits = resize(logits.float(), labels.shape[-2:])
    return F.cross_entropy(logits, labels, ignore_index=IGNORE, reduction="sum") / labels.numel()


def vision_loss(class_token: Tensor, initial_class_token: Tensor) -> Tensor:
    """Eq. 7, as a mean squared error."""
    return F.mse_loss(class_token.float(), initial_class_token.float())
