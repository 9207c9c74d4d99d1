"""Scores for an image of any size, from a network that sees one window at a time."""

import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..modeling.layers import resize


def window_starts(length: int, window: int, stride: int) -> list[int]:
    """The last window ends at the border; a side shorter than the window has one."""
    last = max(length - window, 0)
    return [min(index * stride, last) for index in range(math.ceil(last / stride) + 1)]


def slide(
    network: Callable[[Tensor], Tensor], image: Tensor, *, window: int, stride: int, batch: int = 1
) -> Tensor:
    """The mean (K, H, W) of the scores of all windows of a (3, H, W) image."""
    height, width = image.shape[1:]
    rows, columns = (
        [slice(start, start + window) for start in window_starts(length, window, stride)]
        for length in (height, width)
    )
    boxes = list(itertools.product(rows, columns))
    total = None
    for first in range(0, len(boxes), batch):
        group = boxes[first : first + batch]
        windows = torch.stack([image[:, y, x] for y, x in group]).float()
        scores = network(windows).contiguous()
        if total is None:
            total = scores.new_zeros(scores.shape[1], height, width)
        for (y, x), coarse in zip(group, scores, strict=True):
            total[:, y, x] += resize(coarse[None], windows.shape[-2:])[0]
    assert total is not None
    counts = total.new_zeros(height, width)
    for y, x in boxes:
        counts[y, x] += 1
    return total.div_(counts)


def best_classes(scores: Tensor, shape: tuple[int, int]) -> Tensor:
    """`resize(scores, shape).argmax(0)` as uint8, in bands of rows that stay in cache."""
    classes, rows, _ = scores.shape
    height, width = shape
    labels = scores.new_empty(shape, dtype=torch.uint8)
    source = ((torch.arange(height, device=scores.device) + 0.5) * (rows / height) - 0.5).clamp(0)
    upper = source.long()
    lower, fraction = (upper + 1).clamp(max=rows - 1), (source - upper)[:, None]
    # argmax over the first axis is not vectorised, but amax is. The first of equal scores wins.
    ranks = torch.arange(classes, 0, -1, dtype=torch.uint8, device=scores.device)[:, None, None]
    step = max(1, 2**21 // (classes * width))
    for top in range(0, height, step):
        at = slice(top, top + step)
        if rows == height:
            band = scores[:, at]
        else:
            band = torch.lerp(scores[:, upper[at]], scores[:, lower[at]], fraction[at])
        band = resize(band[None], (band.shape[1], width))[0]
        labels[at] = classes - ((band == band.amax(0)).view(torch.uint8) * ranks).amax(0)
    return labels
