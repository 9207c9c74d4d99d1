"""Frames whose labels are polygons or run-length masks in a COCO file."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from ..classes import IGNORE
from ..errors import UserError, first_line, some
from .dataset import Annotations, Frame, Listing
from .pairing import frame_key, index_files


def find_coco(
    images: Path,
    path: Path,
    classes: Sequence[str],
    ignored: Sequence[str],
    background: str | None,
    choose: Callable[[Iterable[str], list[str]], list[str]] | None,
) -> Listing:
    """Categories match classes by name. Unannotated pixels are `background`, or else ignored."""
    indices = dict.fromkeys(ignored, IGNORE) | {name: index for index, name in enumerate(classes)}
    try:
        coco = json.loads(path.read_bytes())
        categories = {category["id"]: category["name"].strip() for category in coco["categories"]}
        objects: dict[Any, list[dict[str, Any]]] = {image["id"]: [] for image in coco["images"]}
        used = {categories[annotation["category_id"]] for annotation in coco["annotations"]}
        for annotation in coco["annotations"]:
            index = indices.get(categories[annotation["category_id"]])
            outline = {"segmentation": annotation["segmentation"], "class_index": index}
            objects[annotation["image_id"]].append(outline)
        fill = indices[background] if background else _unnamed_background(classes, used)
        annotated = {
            frame_key(image["file_name"]): Annotations(
                tuple(objects[image["id"]]), (int(image["height"]), int(image["width"])), fill
            )
            for image in coco["images"]
        }
    except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
        raise UserError(f"{path} is not a COCO segmentation file: {cause}.") from error
    if unknown := sorted(used - indices.keys()):
        raise UserError(f"{path} has categories in neither CLASSES nor IGNORE: {some(unknown)}.")

    listing = Listing()
    if not len(annotated) == len(objects) == len(coco["images"]):
        listing.problems.append(f"{path} gives two images the same id or the same name.")
    files = index_files(images, "", listing.problems)
    for name in choose(annotated, listing.problems) if choose else sorted(annotated):
        if name in files:
            listing.frames.append(Frame(name, files[name], path, annotated[name]))
        else:
            listing.problems.append(f"{path} lists {name}, which is not in {images}.")
    return listing


def _unnamed_background(classes: Sequence[str], used: set[str]) -> int:
    """A class called "background" that has no annotation can only mean the rest of the image."""
    rest = [
        i for i, name in enumerate(classes) if name.lower() == "background" and name not in used
    ]
    return rest[0] if rest else IGNORE
