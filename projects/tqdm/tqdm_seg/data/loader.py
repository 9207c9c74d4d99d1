"""The stream of training batches.

Sample i is a pure function of the seed and i. A resumed run therefore continues at once, and sees
the same crops whatever the number of workers or devices.
"""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from ..config import CfgNode
from .augment import Augmentation
from .dataset import Frame
from .images import read_top
from .sampling import Draw, EpochSampler, RareClassSampler
from .scan import Scan


def prefetch[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, workers: int, ahead: int
) -> Generator[Result, None, None]:
    """`map` on threads, at most `ahead` results early. Decoders release the interpreter lock."""
    if not workers:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class TrainingSamples:
    frames: Sequence[Frame]
    sampler: Callable[[int, np.random.Generator], Draw]
    augmentation: Augmentation
    seed: int

    def __call__(self, index: int) -> dict[str, Any]:
        rng = np.random.default_rng([self.seed, index])
        place, wanted = self.sampler(index, rng)
        frame = self.frames[place]
        read_rows = partial(read_top, frame.image)
        image, labels = self.augmentation(read_rows, frame.read_labels(), rng, wanted)
        return {
            "file_name": str(frame.image),
            "image": torch.from_numpy(image).permute(2, 0, 1),
            "sem_seg": torch.from_numpy(labels),
        }

    def batches(
        self, size: int, *, start: int = 0, rank: int = 0, ranks: int = 1, workers: int = 0
    ) -> Generator[list[dict[str, Any]], None, None]:
        """One process's share of each batch of `size` samples, from batch number `start`."""
        share = size // ranks
        firsts = itertools.count(start * size + rank * share, size)
        indices = (first + offset for first in firsts for offset in range(share))
        samples = prefetch(self, indices, workers=workers, ahead=max(2 * share, workers))
        try:
            while True:
                yield list(itertools.islice(samples, share))
        finally:
            samples.close()


def training_samples(cfg: CfgNode, sources: Sequence[Scan]) -> TrainingSamples:
    """Several sources are pooled, as if they were one data set."""
    frames = [frame for source in sources for frame in source.frames]
    rare = cfg.DATALOADER.RARE_CLASS
    sampler: RareClassSampler | EpochSampler = EpochSampler(len(frames), cfg.SEED)
    if rare.ENABLED:
        sampler = RareClassSampler(
            np.concatenate([source.pixels for source in sources]),
            sources[0].dataset.class_names,
            temperature=rare.TEMPERATURE,
            min_pixels=rare.MIN_PIXELS,
        )
    augmentation = Augmentation(
        crop_size=tuple(cfg.INPUT.CROP.SIZE),
        scale_range=tuple(cfg.INPUT.SCALE_RANGE),
        max_class_share=cfg.INPUT.CROP.SINGLE_CATEGORY_MAX_AREA,
        flip=cfg.INPUT.RANDOM_FLIP == "horizontal",
        colour_jitter=cfg.INPUT.COLOR_JITTER,
        rica_probability=cfg.INPUT.RICA_PROBABILITY,
    )
    return TrainingSamples(frames, sampler, augmentation, cfg.SEED)
