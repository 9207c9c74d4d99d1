"""Which query answers for which of the classes present in a batch."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..classes import IGNORE
from .transformer_decoder import Predictions


class Targets(NamedTuple):
    """One row for each (image, class) pair that has a pixel."""

    images: Tensor  # (N,)
    classes: Tensor  # (N,)
    masks: Tensor  # (N, H, W)
    known: Tensor | None  # (N, H, W), the labelled pixels; None if the others count as background


def make_targets(labels: Tensor, *, ignored_is_background: bool) -> Targets:
    present = labels.new_zeros(len(labels), IGNORE + 1, dtype=torch.bool)
    present.scatter_(1, labels.flatten(1), True)
    images, classes = present[:, :IGNORE].nonzero(as_tuple=True)
    rows = labels.byte()[images]
    masks = (rows == classes.byte()[:, None, None]).float()
    return Targets(images, classes, masks, None if ignored_is_background else rows != IGNORE)


def sample_points(maps: Tensor, points: Tensor) -> Tensor:
    """Bilinear samples (N, C, rows, P) of (N, C, H, W) maps at (N, rows, P, 2) in [-1, 1]."""
    return F.grid_sample(maps, points, align_corners=False)


def match_fixed(predictions: Predictions, targets: Targets) -> Tensor:
    """(N, outputs) query indices: query k always answers for class k."""
    return targets.classes[:, None].expand(-1, predictions.class_logits.shape[1])


@torch.no_grad()
def match_bipartite(
    predictions: Predictions, targets: Targets, *, weights: tuple[float, float, float], points: int
) -> Tensor:
    """(N, outputs) query indices of the least class, mask and dice cost, as in Mask2Former."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and rarely needed

    queries = match_fixed(predictions, targets).clone()
    for image in targets.images.unique().tolist():
        rows = targets.images == image
        where = 2 * torch.rand(1, 1, points, 2, device=rows.device) - 1
        truth = sample_points(targets.masks[rows][None], where)[0, :, 0]  # (n, P)
        known = torch.ones_like(truth[0])
        if targets.known is not None:
            known = sample_points(targets.known[rows][None, :1].float(), where)[0, 0, 0]
        masks = predictions.mask_logits[image]
        logits = sample_points(masks, where.expand(len(masks), -1, -1, -1))[:, :, 0]
        probabilities = logits.sigmoid() * known  # (outputs, K, P)
        class_cost = -predictions.class_logits[image].softmax(-1)[..., targets.classes[rows]]
        mask_cost = (F.softplus(logits) @ known[:, None] - logits @ truth.T) / (known.sum() + 1)
        sizes = probabilities.sum(-1, keepdim=True) + truth.sum(-1)
        dice_cost = 1 - (2 * probabilities @ truth.T + 1) / (sizes + 1)
        costs = weights[0] * class_cost + weights[1] * mask_cost + weights[2] * dice_cost
        # A non-finite prediction is reported by the loss, which can name the term.
        chosen = [linear_sum_assignment(cost.T)[1].tolist() for cost in costs.nan_to_num().cpu()]
        queries[rows] = queries.new_tensor(chosen).T
    return queries
