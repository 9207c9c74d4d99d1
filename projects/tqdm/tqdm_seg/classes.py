"""Class names and their colours."""

import colorsys
import zlib
from collections import Counter
from collections.abc import Sequence

from .errors import UserError, some

IGNORE = 255  # the label of pixels that are neither trained on nor scored
MAX_CLASSES = 255

# The Cityscapes classes in train-ID order.
STREET_COLOURS = {
    "road": (128, 64, 128),
    "sidewalk": (244, 35, 232),
    "building": (70, 70, 70),
    "wall": (102, 102, 156),
    "fence": (190, 153, 153),
    "pole": (153, 153, 153),
    "traffic light": (250, 170, 30),
    "traffic sign": (220, 220, 0),
    "vegetation": (107, 142, 35),
    "terrain": (152, 251, 152),
    "sky": (70, 130, 180),
    "person": (220, 20, 60),
    "rider": (255, 0, 0),
    "car": (0, 0, 142),
    "truck": (0, 0, 70),
    "bus": (0, 60, 100),
    "train": (0, 80, 100),
    "motorcycle": (0, 0, 230),
    "bicycle": (119, 11, 32),
}
STREET_CLASSES = tuple(STREET_COLOURS)
CITYSCAPES_LABEL_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)


def checked_names(names: object) -> tuple[str, ...]:
    if not isinstance(names, list | tuple):
        raise UserError(f"Class names must be a list, such as ['cat', 'dog'], not {names!r}.")
    if not 1 <= len(names) <= MAX_CLASSES:
        raise UserError(f"There must be 1 to {MAX_CLASSES} classes, not {len(names)}.")
    for name in names:
        if not isinstance(name, str) or not name.strip():
            raise UserError(
                f"The class name {name!r} is not text. In YAML, quote names such as 'no' or '1'."
            )
    stripped = tuple(name.strip() for name in names)
    if repeated := [name for name, count in Counter(stripped).items() if count > 1]:
        raise UserError(f"These class names are given twice: {some(repeated)}.")
    return stripped


def require_same_classes(
    names: Sequence[str], owner: str, other_names: Sequence[str], other_owner: str
) -> None:
    if tuple(names) == tuple(other_names):
        return
    if len(names) != len(other_names):
        raise UserError(
            f"{owner} has {len(names)} classes ({some(names)}), "
            f"but {other_owner} has {len(other_names)} ({some(other_names)})."
        )
    index = next(i for i, name in enumerate(names) if name != other_names[i])
    raise UserError(
        f"Class {index} is {names[index]!r} in {owner} but {other_names[index]!r} in {other_owner}."
    )


def class_colours(names: Sequence[str]) -> list[tuple[int, int, int]]:
    """Street classes keep their Cityscapes colour; the others get well-spread, repeatable hues."""
    start = zlib.crc32(names[0].encode()) / 2**32
    colours = []
    for index, name in enumerate(names):
        hue = (start + index * 0.618034) % 1  # golden-ratio steps keep neighbours apart
        red, green, blue = colorsys.hsv_to_rgb(hue, (0.85, 0.55)[index % 2], 1 - index % 3 * 0.15)
        spread = int(255 * red), int(255 * green), int(255 * blue)
        colours.append(STREET_COLOURS.get(name.lower(), spread))
    return colours
