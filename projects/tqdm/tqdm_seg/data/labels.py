"""The one label decoder, for training and for scoring."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from ..classes import IGNORE
from ..errors import UserError, some
from .images import Bytes, open_image


def pack_colour(red: Any, green: Any, blue: Any) -> Any:
    return red << 16 | green << 8 | blue


@dataclass(frozen=True)
class LabelEncoding:
    """What the values in a label file mean. A value that is not in the table is an error."""

    table: tuple[tuple[int, int], ...]  # (an id or a packed colour, a class index or IGNORE)
    by_colour: bool = False
    red_channel: bool = False  # SYNTHIA: 16-bit RGB with the id in red and the instance in green

    @classmethod
    def of_ids(
        cls, ids: Sequence[int | Iterable[int]], defined: Iterable[int] = (), **options: bool
    ) -> "LabelEncoding":
        """`ids[k]` is the id or ids of class k. The other `defined` ids, and 255, are ignored."""
        table = dict.fromkeys([*defined, IGNORE], IGNORE)
        for index, group in enumerate(ids):
            table |= dict.fromkeys([group] if isinstance(group, int) else group, index)
        return cls(tuple(sorted(table.items())), **options)

    def read(self, path: Path) -> Bytes:
        """(H, W) class indices, with IGNORE for pixels that have none."""
        with open_image(path) as image:
            if image.format == "JPEG":
                raise UserError("JPEG blurs label values; save labels as PNG")
            values = self._colours(image) if self.by_colour else self._ids(image, path)
        return self._look_up(values, path)

    def _colours(self, image: Image.Image) -> np.ndarray:
        colours = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
        return pack_colour(*colours.transpose(2, 0, 1).astype(np.int32))

    def _ids(self, image: Image.Image, path: Path) -> np.ndarray:
        if image.mode not in ("RGB", "RGBA"):  # for a palette, these are its indices
            ImageOps.exif_transpose(image, in_place=True)
            ids = np.asarray(image.getchannel(0) if image.mode in ("LA", "PA") else image)
            return ids.astype(np.uint8) if ids.dtype == bool else ids
        # Pillow keeps only the high byte of 16-bit colour, which would turn every id into 0.
        bgr = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        if bgr is None:
            raise UserError("it is truncated or damaged")
        if not self.red_channel and (bgr[..., :2] != bgr[..., 2:]).any():
            raise UserError("it holds colours, not ids; a data set with colour labels needs COLORS")
        return bgr[..., 2]

    def _look_up(self, values: np.ndarray, path: Path) -> Bytes:
        keys, classes = np.array(self.table).T
        if values.dtype == np.uint8:
            lookup = np.full(256, -1, np.int16)
            lookup[keys[keys < 256]] = classes[keys < 256]
            labels = cv2.LUT(values, lookup)
        else:
            places = np.searchsorted(keys, values).clip(max=len(keys) - 1)
            labels = np.where(keys[places] == values, classes[places], -1)
        if labels.min() < 0:
            unknown = np.unique(values[labels < 0]).tolist()
            if self.by_colour:
                unknown = [tuple(colour.to_bytes(3)) for colour in unknown]
            raise UserError(
                f"{path} holds {'colours' if self.by_colour else 'ids'} that the data set does "
                f"not define: {some(unknown)}."
            )
        return labels.astype(np.uint8)


def count_pixels(labels: Bytes, classes: int) -> list[int]:
    # OpenCV counts in float32, which is exact up to 2**24 pixels at a time.
    parts = np.array_split(labels.reshape(-1), 1 + labels.size // 2**24)
    counts = (cv2.calcHist([part], [0], None, [256], [0, 256]).astype(np.int64) for part in parts)
    return np.sum(list(counts), axis=0).ravel()[:classes].tolist()


def paint_annotations(
    annotations: Sequence[Mapping[str, Any]], shape: tuple[int, int], background: int
) -> Bytes:
    """COCO polygons and run-length masks as a label map. Smaller objects cover larger ones."""
    from pycocotools import mask as coco

    painted = []
    for annotation in annotations:
        outline = annotation["segmentation"]
        if isinstance(outline, list):
            polygons = [polygon for polygon in outline if len(polygon) >= 6]
            if not polygons:
                raise UserError("an annotation has no polygon of three or more points")
            encoded = coco.merge(coco.frPyObjects(polygons, *shape))
        elif tuple(outline["size"]) != shape:
            raise UserError(f"a mask is {outline['size']}, but its image is {list(shape)}")
        elif isinstance(outline["counts"], list):
            encoded = coco.frPyObjects(outline, *shape)
        else:
            encoded = outline
        painted.append((int(coco.area(encoded)), encoded, annotation["class_index"]))
    labels = np.full(shape, background, np.uint8)
    for _, encoded, class_index in sorted(painted, key=lambda item: -item[0]):
        labels[coco.decode(encoded) > 0] = class_index
    return labels
