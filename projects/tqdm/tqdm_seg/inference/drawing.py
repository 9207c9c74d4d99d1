"""Label maps as pictures."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..classes import IGNORE, class_colours
from ..data.images import Bytes
from ..data.labels import count_pixels


def blend(image: Bytes, labels: Bytes, names: Sequence[str], opacity: float = 0.55) -> Bytes:
    """The class colours over the image. Ignored pixels are darkened."""
    palette = np.zeros((1, IGNORE + 1, 3), np.uint8)
    palette[0, : len(names)] = class_colours(names)
    colours = cv2.LUT(cv2.merge([labels] * 3), palette)
    return np.asarray(cv2.addWeighted(colours, opacity, image, 1 - opacity, 0))


def overlay(image: Bytes, labels: Bytes, names: Sequence[str], title: str = "") -> Bytes:
    """`blend`, with a legend of the classes present in its top-left corner."""
    picture = Image.fromarray(blend(image, labels, names))
    counts, colours = count_pixels(labels, len(names)), class_colours(names)
    rows: list[tuple[str, tuple[int, int, int] | None]] = [(title, None)] if title else []
    # Where not all fit, the largest classes are listed, still in their usual order.
    line = max(11, min(picture.height // 36, picture.width // 24))
    room = max(0, picture.height // line - 1 - len(rows))
    largest = sorted(np.flatnonzero(counts).tolist(), key=lambda index: -counts[index])[:room]
    rows += [(names[index][:40], colours[index]) for index in sorted(largest)]
    font, pen = ImageFont.load_default(line - 2), ImageDraw.Draw(picture, "RGBA")
    width = max((pen.textlength(text.replace("\n", " "), font) for text, _ in rows), default=0)
    if rows and width + 2 * line < picture.width / 2:  # a thumbnail has no room for a legend
        pen.rectangle((0, 0, width + 1.7 * line, (len(rows) + 0.4) * line), fill=(0, 0, 0, 150))
        for row, (text, colour) in enumerate(rows):
            top = (row + 0.25) * line
            if colour is not None:
                pen.rectangle((0.3 * line, top + 1, 1.1 * line, top + 0.85 * line), colour, "white")
            pen.text((1.4 * line, top), text.replace("\n", " "), "white", font)
    return np.array(picture)
