"""The training loader on GTA5-sized PNGs, against the plain pipeline that it replaces."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..data.augment import REDRAWS, Augmentation, jitter_colours
from ..data.generated import CLASSES, draw_scene
from ..data.labels import LabelEncoding, count_pixels
from ..data.loader import TrainingSamples
from ..data.pairing import pair_folders
from ..data.sampling import RareClassSampler
from .timing import median_seconds

FRAMES, SAMPLES = 8, 24


def write_scene(image_path: Path, size: tuple[int, int], index: int = 0) -> np.ndarray:
    """Saves a scene of (width, height) whose grain compresses like a photo. Returns its labels."""
    image, labels = draw_scene("day", index)
    grain = np.random.default_rng(index).normal(0, 2, (*size[::-1], 1))
    image_path.parent.mkdir(exist_ok=True)
    Image.fromarray((cv2.resize(image, size) + grain).clip(0, 255).astype(np.uint8)).save(
        image_path
    )
    return cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST)


def plain_sample(samples: TrainingSamples, index: int) -> tuple[np.ndarray, np.ndarray]:
    """As in the released code: decode, resize and crop, and all of it again for each redraw."""
    rng = np.random.default_rng([samples.seed, index])
    place, wanted = samples.sampler(index, rng)
    frame, settings = samples.frames[place], samples.augmentation
    for _ in range(1 + REDRAWS):
        image, labels = cv2.imread(str(frame.image), cv2.IMREAD_COLOR_RGB), frame.read_labels()
        assert image is not None
        scale = rng.uniform(*settings.scale_range)
        size = [int(side * scale + 0.5) for side in labels.shape[::-1]]
        image = cv2.resize(image, size)
        scaled = cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST)
        for _ in range(1 + REDRAWS):
            corner = rng.integers(np.subtract(scaled.shape, settings.crop_size).clip(0) + 1)
            box = tuple(map(slice, corner, corner + settings.crop_size))
            counts = count_pixels(np.asarray(scaled[box]), len(CLASSES))
            if max(counts) < settings.max_class_share * sum(counts):
                break
        crop = jitter_colours(np.ascontiguousarray(image[box]), rng), scaled[box]
        if wanted is None or counts[wanted[0]] > wanted[1]:
            break
    return crop


def time_loader(folder: Path, repeats: int) -> dict[str, dict[str, float]]:
    """Seconds per sample, on one worker."""
    (folder / "labels").mkdir()
    for index in range(FRAMES):
        labels = write_scene(folder / f"images/{index}.png", (1914, 1052), index)
        Image.fromarray(labels).save(folder / f"labels/{index}.png")
    encoding = LabelEncoding.of_ids(range(len(CLASSES)))
    frames = pair_folders(folder / "images", folder / "labels", encoding).frames
    pixels = np.array([count_pixels(frame.read_labels(), len(CLASSES)) for frame in frames])
    sampler = RareClassSampler(pixels, CLASSES, temperature=100, min_pixels=3000)
    samples = TrainingSamples(frames, sampler, Augmentation(), seed=0)
    times = median_seconds(
        {
            "ours": lambda: [samples(index) for index in range(SAMPLES)],
            "plain": lambda: [plain_sample(samples, index) for index in range(SAMPLES)],
        },
        repeats,
    )
    return {"loader, one sample": {name: time / SAMPLES for name, time in times.items()}}
