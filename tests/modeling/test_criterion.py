import pytest
import torch
import torch.nn.functional as F

from tqdm_seg.modeling.criterion import MaskCriterion
from tqdm_seg.modeling.matcher import make_targets, match_bipartite
from tqdm_seg.modeling.transformer_decoder import Predictions


def quadrants():
    labels = torch.tensor([[[0, 2], [3, 255]]])
    return labels.repeat_interleave(16, 1).repeat_interleave(16, 2)


def perfect(labels, order):
    """Query q answers for class order[q]."""
    masks = torch.stack([40.0 * (labels == label) - 20 for label in order], 1)
    wanted = torch.tensor([label if (labels == label).any() else 4 for label in order])
    return Predictions(20.0 * F.one_hot(wanted, 5)[None, None], masks[:, None])


@pytest.mark.parametrize("as_background", [False, True])
def test_ignored_pixels_give_a_mask_gradient_only_on_request(as_background):
    logits = torch.randn(1, 2, 4, 32, 32, requires_grad=True)
    criterion = MaskCriterion(points=4000, ignored_is_background=as_background)
    losses = criterion(Predictions(torch.zeros(1, 2, 4, 5), logits), quadrants())
    (losses["loss_mask"] + losses["loss_dice"]).sum().backward()
    assert bool(logits.grad[..., 17:, 17:].abs().max() > 1e-8) == as_background
    assert logits.grad[:, :, 0, :16].abs().max() > 1e-4
    assert not logits.grad[:, :, 1].any()  # an absent class has no mask loss


def test_bipartite_matching_finds_the_permutation_that_fixed_matching_punishes():
    predictions = perfect(quadrants(), [3, 0, 1, 2])
    targets = make_targets(quadrants(), ignored_is_background=False)
    queries = match_bipartite(predictions, targets, weights=(2, 5, 5), points=500)
    assert queries.flatten().tolist() == [1, 3, 0]
    assert MaskCriterion(bipartite=True)(predictions, quadrants())["loss_class"] < 1e-6
    assert MaskCriterion()(predictions, quadrants())["loss_class"] > 10
    assert MaskCriterion()(perfect(quadrants(), range(4)), quadrants())["loss_class"] < 1e-6
