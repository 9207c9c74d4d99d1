"""Which frame each training sample comes from."""

import functools
import logging
from collections.abc import Sequence

import numpy as np

from ..errors import some

logger = logging.getLogger(__name__)

# A frame's index, and a class with the pixel count that it should exceed in the crop.
Draw = tuple[int, tuple[int, float] | None]


class EpochSampler:
    """Every frame once per epoch, in a new order each time."""

    def __init__(self, frames: int, seed: int) -> None:
        self.frames, self.seed = frames, seed

    def __call__(self, index: int, rng: np.random.Generator) -> Draw:
        epoch, place = divmod(index, self.frames)
        return int(_order(self.frames, self.seed, epoch)[place]), None


@functools.lru_cache(maxsize=2)
def _order(frames: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, 1]).permutation(frames)


class RareClassSampler:
    """DAFormer's sampling: a class from softmax((1 - share) / temperature), then a frame with it.

    Args:
        pixels: (frames, classes) counts.
        min_pixels: a frame stands for a class above this count. A class that reaches it in no
            frame is the rarest of all, so its threshold drops to half of its largest count.
    """

    def __init__(
        self, pixels: np.ndarray, names: Sequence[str], *, temperature: float, min_pixels: int
    ) -> None:
        largest, shares = pixels.max(0), pixels.sum(0) / pixels.sum()
        self.thresholds = np.where(largest > min_pixels, min_pixels, largest // 2)
        self.frames = [np.flatnonzero(column) for column in (pixels > self.thresholds).T]
        logits = np.where(largest > 0, (1 - shares) / temperature, -np.inf)
        self.probabilities = np.exp(logits - logits.max())
        self.probabilities /= self.probabilities.sum()
        if absent := [name for name, count in zip(names, largest, strict=True) if not count]:
            logger.warning(f"The training labels have no pixel of: {some(absent, 20)}.")

    def __call__(self, index: int, rng: np.random.Generator) -> Draw:
        chosen = int(rng.choice(len(self.probabilities), p=self.probabilities))
        return int(rng.choice(self.frames[chosen])), (chosen, self.thresholds[chosen] / 2)
