"""Generated street scenes in four styles, so that the demo and the tests need no download."""

from functools import partial

import cv2
import numpy as np
from PIL import Image

from ..files import atomic_write, cache_folder
from .dataset import Dataset, Listing
from .images import Bytes
from .labels import LabelEncoding
from .pairing import pair_folders

CLASSES = ("road", "sidewalk", "building", "vegetation", "sky", "person", "car")
ROAD, SIDEWALK, BUILDING, VEGETATION, SKY, PERSON, CAR = range(len(CLASSES))
FRAMES = {"day": 96, "night": 12, "fog": 12, "sketch": 12}
GENERATED = tuple(f"generated_{style}" for style in FRAMES)
HEIGHT, WIDTH = 192, 320
VERSION = 1  # part of the cache's path: raise it when the drawing changes


class _Scene:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.image = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        self.labels = np.zeros((HEIGHT, WIDTH), np.uint8)
        self.horizon, self.centre = rng.uniform(85, 115), rng.uniform(120, 200)

    def shape(self, label: int, colour: object, points: object) -> None:
        outline = [np.asarray(points).round().astype(np.int32)]
        cv2.fillPoly(self.image, outline, np.clip(np.asarray(colour), 0, 255).tolist())
        cv2.fillPoly(self.labels, outline, (label,))

    def box(self, label: int, colour: object, x: float, y: float, w: float, h: float) -> None:
        """A rectangle that stands on (x, y)."""
        self.shape(
            label, colour, [(x - w / 2, y), (x + w / 2, y), (x + w / 2, y - h), (x - w / 2, y - h)]
        )

    def disc(self, label: int, colour: object, x: float, y: float, radius: float) -> None:
        angles = np.linspace(0, 2 * np.pi, 20)
        self.shape(label, colour, (x, y) + radius * np.stack([np.cos(angles), np.sin(angles)], 1))

    def tint(self, *colour: int) -> np.ndarray:
        return np.array(colour) + self.rng.uniform(-25, 25) + self.rng.uniform(-10, 10, 3)

    def draw(self) -> None:
        rng, horizon, centre = self.rng, self.horizon, self.centre
        self.box(SKY, self.tint(140, 185, 235), WIDTH / 2, HEIGHT, WIDTH, HEIGHT)
        for x in rng.uniform(0, WIDTH, 6):
            self.building(x, rng.uniform(40, 75), rng.uniform(35, 85))
        self.box(SIDEWALK, self.tint(180, 172, 160), WIDTH / 2, HEIGHT, WIDTH, HEIGHT - horizon)
        half = rng.uniform(130, 190)
        far = [(centre - 18, horizon), (centre + 18, horizon)]
        self.shape(
            ROAD, self.tint(85, 85, 90), [*far, (centre + half, HEIGHT), (centre - half, HEIGHT)]
        )
        for near in (0.15, 0.45, 0.9):
            self.box(
                ROAD,
                (235, 235, 225),
                centre,
                horizon + near * (HEIGHT - horizon),
                4 * near,
                16 * near,
            )
        things = [self.tree, self.tree, self.person, self.person, self.car, self.car]
        for near, kind in zip(np.sort(rng.uniform(0.15, 0.95, 6)), rng.permutation(6), strict=True):
            aside = rng.uniform(0.2, 0.6) if kind >= 4 else rng.uniform(1.05, 1.3)
            x = centre + rng.choice([-1, 1]) * aside * (18 + near * (half - 18))
            things[kind](x, horizon + near * (HEIGHT - horizon), 0.45 + near)

    def building(self, x: float, width: float, height: float) -> None:
        self.box(BUILDING, self.tint(170, 130, 105), x, self.horizon, width, height)
        for row in np.arange(8, height - 10, 15):
            for column in np.arange(9 - width / 2, width / 2 - 6, 13):
                self.box(BUILDING, (55, 70, 95), x + column, self.horizon - row, 6, 8)

    def tree(self, x: float, y: float, size: float) -> None:
        self.box(VEGETATION, (90, 62, 35), x, y, 6 * size, 35 * size)
        for dx, dy in self.rng.uniform(-13, 13, (7, 2)) * size:
            self.disc(VEGETATION, self.tint(55, 125, 50), x + dx, y - 48 * size + dy, 14 * size)

    def person(self, x: float, y: float, size: float) -> None:
        for side in (-3.5, 3.5):
            self.box(PERSON, (40, 45, 80), x + side * size, y, 5 * size, 20 * size)
        self.box(PERSON, self.rng.uniform(30, 255, 3), x, y - 19 * size, 16 * size, 19 * size)
        self.disc(PERSON, self.tint(205, 160, 125), x, y - 43 * size, 6 * size)

    def car(self, x: float, y: float, size: float) -> None:
        paint = self.rng.uniform(20, 240, 3)
        self.box(CAR, paint, x, y - 5 * size, 58 * size, 16 * size)
        cabin = np.array([(-21, -20), (19, -20), (12, -33), (-14, -33)]) * size
        self.shape(CAR, paint, np.add(cabin, (x, y)))
        self.shape(CAR, (170, 205, 225), cabin * (0.8, 0.75) + (x, y - 6.5 * size))
        for side in (-17, 17):
            self.disc(CAR, (25, 25, 25), x + side * size, y - 6 * size, 6.5 * size)


def draw_scene(style: str, index: int) -> tuple[Bytes, Bytes]:
    """An image and its labels. No two styles share a scene."""
    rng = np.random.default_rng([list(FRAMES).index(style), index])
    scene = _Scene(rng)
    scene.draw()
    image: np.ndarray = scene.image.astype(np.float32)
    if style == "night":
        image = 255 * (image / 255) ** 1.3 * (0.3, 0.33, 0.5)
    elif style == "fog":
        haze = np.linspace(0.78, 0.4, HEIGHT)[:, None, None]
        image = (1 - haze) * cv2.GaussianBlur(image, (0, 0), 1.0) + haze * 205
    elif style == "sketch":
        lines = cv2.Canny(scene.image, 40, 90)[..., None] > 0
        image = np.where(lines, 50, 190 + 0.25 * image.mean(-1, keepdims=True)) * (1, 0.98, 0.93)
    return (image + rng.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8), scene.labels


def generated_dataset(name: str) -> Dataset:
    return Dataset(name, CLASSES, partial(_find, name.removeprefix("generated_")), "train ids")


def _find(style: str) -> Listing:
    root = cache_folder() / f"generated_v{VERSION}" / style
    for index in range(FRAMES[style]):
        paths = [root / kind / f"{style}_{index:03d}.png" for kind in ("images", "labels")]
        if not all(path.exists() for path in paths):
            for path, array in zip(paths, draw_scene(style, index), strict=True):
                with atomic_write(path) as file:
                    Image.fromarray(array).save(file, "PNG", compress_level=1)
    listing = pair_folders(
        root / "images", root / "labels", LabelEncoding.of_ids(range(len(CLASSES)))
    )
    listing.split = "all frames"
    return listing
