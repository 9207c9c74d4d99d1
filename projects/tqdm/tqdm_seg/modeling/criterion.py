"""The segmentation loss (tqdm, Eq. 4): class, mask and dice terms for every decoder output."""

from dataclasses import dataclass

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from .matcher import Targets, make_targets, match_bipartite, match_fixed, sample_points
from .transformer_decoder import Predictions

OVERSAMPLING = 3  # candidates drawn per point
UNCERTAIN_SHARE = 0.75  # of the points are the most uncertain candidates; the rest are uniform


@dataclass(frozen=True, kw_only=True)
class MaskCriterion:
    class_weight: float = 2.0
    mask_weight: float = 5.0
    dice_weight: float = 5.0
    no_object_weight: float = 0.1
    points: int = 12544
    ignored_is_background: bool = False
    bipartite: bool = False

    def __call__(self, predictions: Predictions, labels: Tensor) -> dict[str, Tensor]:
        """Each weighted term as a vector with one value per output."""
        targets = make_targets(labels, ignored_is_background=self.ignored_is_background)
        if self.bipartite:
            weights = self.class_weight, self.mask_weight, self.dice_weight
            queries = match_bipartite(predictions, targets, weights=weights, points=self.points)
        else:
            queries = match_fixed(predictions, targets)
        outputs = torch.arange(queries.shape[1], device=queries.device)
        matched = targets.images[:, None], outputs, queries  # indexes (N, outputs)

        class_loss = self._class_loss(predictions.class_logits, matched, targets.classes)
        mask_loss, dice_loss = self._mask_losses(predictions.mask_logits[matched], targets)
        count = _mask_count(targets)
        return {
            "loss_class": self.class_weight * class_loss,
            "loss_mask": self.mask_weight * mask_loss.sum(0) / count,
            "loss_dice": self.dice_weight * dice_loss.sum(0) / count,
        }

    def _class_loss(self, logits: Tensor, matched: tuple[Tensor, ...], classes: Tensor) -> Tensor:
        no_object = logits.shape[-1] - 1
        wanted = classes.new_full(logits.shape[:3], no_object)  # (B, outputs, K)
        wanted[matched] = classes[:, None]
        weights = torch.where(wanted == no_object, self.no_object_weight, 1.0)
        losses = F.cross_entropy(logits.movedim(-1, 1), wanted, reduction="none")
        return (weights * losses).sum((0, 2)) / weights.sum((0, 2))

    def _mask_losses(self, logits: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
        """Cross-entropy and dice, each (N, outputs), of (N, outputs, h, w) logits."""
        masks, outputs = logits.shape[:2]
        with torch.no_grad():
            points = self.choose_points(logits, targets.known)  # (N, outputs, P, 2)
            truth = sample_points(targets.masks[:, None], points)[:, 0]
            known = torch.ones_like(truth)
            if targets.known is not None:
                known = sample_points(targets.known[:, None].float(), points)[:, 0]
        sampled = sample_points(logits.flatten(0, 1)[:, None], points.flatten(0, 1)[:, None])
        sampled = sampled.view(masks, outputs, points.shape[2])
        # Binary cross-entropy with each point's ignored share left out; `truth` has none of it.
        entropy = (known * F.softplus(sampled) - truth * sampled).sum(-1)
        return entropy / known.sum(-1).clamp(min=1), _dice(sampled.sigmoid(), truth, known)

    def choose_points(self, logits: Tensor, known: Tensor | None) -> Tensor:
        """PointRend's importance sampling, drawn afresh for each mask and output."""
        if known is not None:  # ignored regions are never trained, so they would stay uncertain
            coarse = F.interpolate(known[:, None].byte(), logits.shape[-2:], mode="nearest-exact")
            logits = logits.masked_fill(coarse == 0, 1e4)
        uncertain = int(UNCERTAIN_SHARE * self.points)
        chosen = logits.new_empty(*logits.shape[:2], self.points, 2)
        chosen[:, :, uncertain:].uniform_(-1, 1)
        candidates = logits.new_empty(len(logits), 1, OVERSAMPLING * self.points, 2)
        for output in range(logits.shape[1]):
            certainty = sample_points(logits[:, output, None], candidates.uniform_(-1, 1)).abs_()
            best = certainty[:, 0, 0].topk(uncertain, largest=False, sorted=False).indices
            best = best[..., None].expand(-1, -1, 2)
            chosen[:, output, :uncertain] = candidates[:, 0].gather(1, best)
        return chosen


def softmax_dice(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean dice loss of the classes present, for (B, K, H, W) logits that compete per pixel."""
    targets = make_targets(labels, ignored_is_background=False)
    assert targets.known is not None
    probabilities = logits.softmax(1)[targets.images, targets.classes].flatten(1)
    losses = _dice(probabilities, targets.masks.flatten(1), targets.known.flatten(1))
    return losses.sum() / _mask_count(targets)


def _dice(probabilities: Tensor, truth: Tensor, known: Tensor) -> Tensor:
    overlap = (probabilities * truth).sum(-1)
    return 1 - (2 * overlap + 1) / ((probabilities * known).sum(-1) + truth.sum(-1) + 1)


def _mask_count(targets: Targets) -> Tensor:
    """The mean over devices, and at least 1."""
    count = targets.masks.new_full((), len(targets.masks))
    if dist.is_available() and dist.is_initialized():
        dist.all_reduce(count)
        count /= dist.get_world_size()
    return count.clamp(min=1)
