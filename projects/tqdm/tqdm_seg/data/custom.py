"""Your own data sets, declared under DATASETS.CUSTOM in a config. docs/data.md lists the keys."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..classes import IGNORE, checked_names
from ..errors import UserError, suggestion
from .coco import find_coco
from .dataset import Dataset, Listing, data_root
from .labels import LabelEncoding, pack_colour
from .pairing import choose_listed, pair_folders

_KEYS = {
    "IMAGES": str, "LABELS": str, "IMAGE_SUFFIX": str, "LABEL_SUFFIX": str, "LIST": str,
    "CLASSES": list, "IDS": dict, "COLORS": dict, "IGNORE": list, "BACKGROUND": str,
    "SCORED": list, "FOLD": dict,
}  # fmt: skip
_KINDS = {str: "text", list: "a list, as in [a, b]", dict: "a table, as in {road: 7}"}


def custom_dataset(name: str, entry: Any, default_classes: Sequence[str]) -> Dataset:
    try:
        return _parse(name, entry, default_classes)
    except UserError as error:
        raise UserError(f"DATASETS.CUSTOM.{name}: {error}") from error


def _parse(name: str, entry: Any, default_classes: Sequence[str]) -> Dataset:
    if not isinstance(entry, Mapping):
        raise UserError("a data set is a table with IMAGES and LABELS.")
    for key, value in entry.items():
        if key not in _KEYS:
            raise UserError(f"unknown key {key}.{suggestion(key, _KEYS)}")
        if not isinstance(value, _KEYS[key]):
            raise UserError(f"{key} must be {_KINDS[_KEYS[key]]}, not {value!r}.")
    if missing := [key for key in ("IMAGES", "LABELS") if key not in entry]:
        raise UserError(f"{missing[0]} is missing.")
    classes = checked_names(entry.get("CLASSES", default_classes))
    fold = dict(entry.get("FOLD", {}))
    named = [*entry.get("IDS", ()), *entry.get("COLORS", ()), *entry.get("SCORED", ())]
    named += [*fold, *fold.values(), entry.get("BACKGROUND", classes[0])]
    if unknown := [word for word in named if word not in classes]:
        raise UserError(
            f"{unknown[0]!r} is not one of the classes.{suggestion(unknown[0], classes)}"
        )
    if chained := [target for target in fold.values() if fold.get(target, target) != target]:
        raise UserError(f"FOLD folds into {chained[0]!r}, which is itself folded.")

    is_coco = entry["LABELS"].lower().endswith(".json")
    unused = ("IDS", "COLORS", "IMAGE_SUFFIX", "LABEL_SUFFIX") if is_coco else ("BACKGROUND",)
    if misplaced := [key for key in unused if key in entry]:
        raise UserError(
            f"{misplaced[0]} does not apply to {'COCO' if is_coco else 'image'} labels."
        )
    encoding = None if is_coco else _encoding(entry, classes)
    table = next((key for key in ("IDS", "COLORS") if key in entry), None)
    return Dataset(
        name,
        classes,
        partial(_find, entry, classes, encoding),
        mapping="COCO categories"
        if is_coco
        else f"{table} in the config"
        if table
        else "train ids",
        scored=tuple(entry["SCORED"]) if "SCORED" in entry else None,
        fold=fold,
        has_default_ids=not (is_coco or table or "IGNORE" in entry),
    )


def _encoding(entry: Mapping[str, Any], classes: Sequence[str]) -> LabelEncoding:
    by_colour = "COLORS" in entry
    if by_colour and "IDS" in entry:
        raise UserError("give IDS or COLORS, not both.")
    parse = _colours if by_colour else _ids
    meanings = entry.get("COLORS", entry.get("IDS", {name: i for i, name in enumerate(classes)}))
    groups = [(classes.index(name), values) for name, values in meanings.items()]
    table: dict[int, int] = {}
    for index, values in [*groups, (IGNORE, entry.get("IGNORE", []))]:
        for value in parse(values):
            if table.setdefault(value, index) != index:
                shown = tuple(value.to_bytes(3)) if by_colour else value
                raise UserError(f"the label value {shown} is given two meanings.")
    if not by_colour:
        table.setdefault(IGNORE, IGNORE)
    return LabelEncoding(tuple(sorted(table.items())), by_colour=by_colour)


def _ids(values: Any) -> list[int]:
    ids = values if isinstance(values, list) else [values]
    if not all(type(value) is int and 0 <= value < 2**16 for value in ids):
        raise UserError(f"{values!r} is not an id from 0 to 65535, nor a list of them.")
    return ids


def _colours(values: Any) -> list[int]:
    if isinstance(values, str) and re.fullmatch("#[0-9a-fA-F]{6}", values):
        return [int(values[1:], 16)]
    if isinstance(values, list) and not any(isinstance(value, int) for value in values):
        return [colour for value in values for colour in _colours(value)]
    is_triple = isinstance(values, list) and len(values) == 3
    if is_triple and all(type(value) is int and 0 <= value < 256 for value in values):
        return [pack_colour(*values)]
    raise UserError(f'{values!r} is not a colour such as [128, 64, 128] or "#804080" (in quotes).')


def _path(text: str) -> Path:
    return data_root() / Path(text.replace("\\", "/")).expanduser()


def _find(
    entry: Mapping[str, Any], classes: Sequence[str], encoding: LabelEncoding | None
) -> Listing:
    images, labels = _path(entry["IMAGES"]), _path(entry["LABELS"])
    image_suffix = re.escape(entry.get("IMAGE_SUFFIX", ""))
    choose = None
    if "LIST" in entry:
        choose = partial(choose_listed, _path(entry["LIST"]), image_suffix=image_suffix)
    for path in (images, labels):
        if not path.exists():
            raise UserError(
                f"{path} does not exist. Expected a folder of images (IMAGES), and labels of the "
                "same names in a folder or a COCO file (LABELS), relative to DETECTRON2_DATASETS."
            )
    if encoding is None:
        ignored, background = entry.get("IGNORE", []), entry.get("BACKGROUND")
        listing = find_coco(images, labels, classes, ignored, background, choose)
    else:
        listing = pair_folders(
            images,
            labels,
            encoding,
            image_suffix=image_suffix,
            label_suffix=re.escape(entry.get("LABEL_SUFFIX", "")),
            choose=choose,
        )
    listing.split = f"list file {Path(entry['LIST']).name}" if choose else "all frames"
    return listing
