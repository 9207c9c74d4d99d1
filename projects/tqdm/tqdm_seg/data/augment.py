"""Random scale, crop, flip and colour changes.

A crop is chosen on the labels alone, and only its own pixels are ever resampled, so a rejected
draw costs almost nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from .images import Bytes
from .labels import count_pixels

REDRAWS = 10


@dataclass(frozen=True)
class Crop:
    """A region of the image as it would be after resizing to `scaled`. Pairs are (y, x)."""

    scaled: tuple[int, int]
    corner: tuple[int, int]
    size: tuple[int, int]

    def of_labels(self, labels: Bytes) -> Bytes:
        """Equals OpenCV's nearest-neighbour resize, then a slice."""
        rows, columns = (
            np.minimum(
                (np.arange(start, start + size) * (1 / (scaled / full))).astype(int), full - 1
            )
            for start, size, scaled, full in zip(
                self.corner, self.size, self.scaled, labels.shape, strict=True
            )
        )
        return labels[rows, columns[0] : columns[-1] + 1].take(columns - columns[0], axis=1)

    def rows_needed(self, height: int) -> int:
        """How far down an image of this height the interpolation reaches."""
        return (self.corner[0] + self.size[0]) * height // self.scaled[0] + 2

    def of_image(self, image: Bytes) -> Bytes:
        """Equals OpenCV's bilinear resize, then a slice, up to rounding."""
        step_y, step_x = np.divide(image.shape[:2], self.scaled)
        top, left = np.add(self.corner, 0.5) * (step_y, step_x) - 0.5
        crop = cv2.warpAffine(
            image,
            np.array([[step_x, 0, left], [0, step_y, top]]),
            self.size[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return np.asarray(crop, np.uint8)


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    crop_size: tuple[int, int] = (512, 512)
    scale_range: tuple[float, float] = (0.5, 2.0)
    max_class_share: float = 0.75
    flip: bool = True
    colour_jitter: bool = True
    rica_probability: float = 0.0

    def __call__(
        self,
        read_rows: Callable[[int], Bytes],
        labels: Bytes,
        rng: np.random.Generator,
        wanted: tuple[int, float] | None = None,
    ) -> tuple[Bytes, Bytes]:
        """At most `crop_size` pixels. `wanted` is a class, and the pixel count it should exceed.

        `read_rows(n)` returns the image, of which only the first n rows will be looked at.
        """
        for _ in range(1 + REDRAWS):
            crop, cropped, counts = self._draw_crop(labels, rng)
            if wanted is None or counts[wanted[0]] > wanted[1]:
                break
        image = crop.of_image(read_rows(crop.rows_needed(len(labels))))
        if self.flip and rng.random() < 0.5:
            image, cropped = np.asarray(cv2.flip(image, 1)), np.asarray(cv2.flip(cropped, 1))
        if self.colour_jitter:
            image = jitter_colours(image, rng)
        if rng.random() < self.rica_probability:
            image = rica(image, rng)
        return image, cropped

    def _draw_crop(self, labels: Bytes, rng: np.random.Generator) -> tuple[Crop, Bytes, list[int]]:
        scale = rng.uniform(*self.scale_range)
        height, width = (max(1, int(side * scale + 0.5)) for side in labels.shape)
        size = min(height, self.crop_size[0]), min(width, self.crop_size[1])
        for _ in range(1 + REDRAWS):
            top, left = rng.integers((height - size[0] + 1, width - size[1] + 1)).tolist()
            crop = Crop((height, width), (top, left), size)
            cropped = crop.of_labels(labels)
            counts = count_pixels(cropped, 255)
            if self.max_class_share >= 1 or max(counts) < self.max_class_share * sum(counts):
                break
        return crop, cropped, counts


_LEVELS = np.arange(256.0)


def _remap(image: Bytes, *tables: np.ndarray) -> Bytes:
    """Looks each value up in one table, or in one per channel; clips and truncates to 8 bits."""
    return np.asarray(cv2.LUT(image, np.stack(tables, -1).clip(0, 255).astype(np.uint8)[None]))


def _remap_hsv(image: Bytes, hue: np.ndarray = _LEVELS, saturation: np.ndarray = _LEVELS) -> Bytes:
    hsv = _remap(np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2HSV)), hue, saturation, _LEVELS)
    return np.asarray(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))


def jitter_colours(image: Bytes, rng: np.random.Generator) -> Bytes:
    """MMSegmentation's photometric distortion: each step is applied with probability 1/2."""
    brightness, contrast, saturation, hue, contrast_last = rng.random(5) < 0.5
    if brightness:
        image = _remap(image, _LEVELS + rng.uniform(-32, 32))
    if contrast and not contrast_last:
        image = _remap(image, _LEVELS * rng.uniform(0.5, 1.5))
    if saturation:
        image = _remap_hsv(image, saturation=_LEVELS * rng.uniform(0.5, 1.5))
    if hue:
        image = _remap_hsv(image, hue=(_LEVELS + rng.integers(-18, 18)) % 180)
    if contrast and contrast_last:
        image = _remap(image, _LEVELS * rng.uniform(0.5, 1.5))
    return image


def rica(image: Bytes, rng: np.random.Generator) -> Bytes:
    """Random image colour augmentation: new moments, then a new range, for each CIELAB channel."""
    lab = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2LAB))
    tables = []
    for channel, widest in zip(cv2.split(lab), (255, 220, 220), strict=True):
        standard = (_LEVELS - channel.mean()) / max(channel.std(), 1e-6)
        moved = (rng.uniform(0, 100) * standard + rng.uniform(0, 255)).clip(0, 255)
        low, high = moved[int(channel.min())], moved[int(channel.max())]
        span = rng.uniform(30, widest)
        tables.append(rng.uniform(0, 255 - span) + span * (moved - low) / max(high - low, 1e-6))
    return np.asarray(cv2.cvtColor(_remap(lab, *tables), cv2.COLOR_LAB2RGB))
