"""The public benchmarks, read in place as downloaded or as RobustNet and HRDA rearrange them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..classes import CITYSCAPES_LABEL_IDS, STREET_CLASSES
from ..errors import UserError, first_line
from .dataset import Dataset, Listing, data_root
from .labels import LabelEncoding
from .pairing import choose_listed, pair_folders

SYNTHIA_ABSENT = ("terrain", "truck", "train")
ACDC_CONDITIONS = ("fog", "night", "rain", "snow")
BENCHMARKS = (
    *(f"{source}_{split}" for source in ("gta5", "synthia") for split in ("train", "val", "all")),
    *(
        f"{s}_{split}"
        for s in ("cityscapes_dg", "bdd100k", "mapillary")
        for split in ("train", "val")
    ),
    "acdc_val",
    *(f"acdc_{condition}_val" for condition in ACDC_CONDITIONS),
)

_TRAIN_IDS = LabelEncoding.of_ids(range(19))
_CITYSCAPES = LabelEncoding.of_ids(CITYSCAPES_LABEL_IDS, range(34))
_GTA5 = LabelEncoding.of_ids(CITYSCAPES_LABEL_IDS, range(35))
_SYNTHIA = LabelEncoding.of_ids(
    (3, 4, 2, 21, 5, 7, 15, 9, 6, 16, 1, 10, 17, 8, 18, 19, 20, 12, 11), range(23), red_channel=True
)
_SKY_TO_BICYCLE = (27, 19, (20, 21, 22), 55, 61, 54, 58, 57, 52)
_MAPILLARY: dict[str, tuple[Any, ...]] = {
    "robustnet": ((13, 24, 41), (2, 15), 17, 6, 3, (45, 47), 48, 50, 30, 29, *_SKY_TO_BICYCLE),
    "rein": (
        (7, 8, 10, 13, 14, 23, 24), (2, 9, 11, 15), 17, 6, 3, (44, 45, 47), 48, (46, 49, 50),
        30, 29, *_SKY_TO_BICYCLE,
    ),
}  # fmt: skip
_NOT_CONVERTED = "(?<!_labelTrainIds)"  # HRDA's converters leave these files beside the labels


@dataclass(frozen=True)
class Layout:
    images: str
    labels: str
    image_suffix: str = ""
    label_suffix: str = _NOT_CONVERTED
    needs_split: bool = False  # the folders hold every split


def _synthetic_layouts(images: str, labels: str, split: str) -> list[Layout]:
    folders = {"train": ["train"], "val": ["val", "valid"], "all": []}[split]
    split_folders = [Layout(f"{images}/{name}", f"{labels}/{name}") for name in folders]
    return [Layout(images, labels, needs_split=split != "all"), *split_folders]


def _layouts(family: str, split: str, condition: str) -> list[Layout]:
    """The download's own layout comes first."""
    if family == "gta5":
        return _synthetic_layouts("images", "labels", split)
    if family == "synthia":
        return [
            layout
            for top in ("RAND_CITYSCAPES/", "")
            for layout in _synthetic_layouts(f"{top}RGB", f"{top}GT/LABELS", split)
        ]
    if family == "cityscapes":
        suffixes = "_leftImg8bit", "_gtFine_labelIds"
        return [
            Layout(f"{images}leftImg8bit/{split}", f"{labels}gtFine/{split}", *suffixes)
            for images, labels in (("", ""), ("leftImg8bit_trainvaltest/", "gtFine_trainvaltest/"))
        ]
    if family == "bdd100k":
        return [
            layout
            for top in ("", "bdd100k/")
            for layout in (
                Layout(f"{top}images/10k/{split}", f"{top}labels/sem_seg/masks/{split}"),
                Layout(f"{top}seg/images/{split}", f"{top}seg/labels/{split}", "", "_train_id"),
                Layout(f"{top}images/{split}", f"{top}labels/{split}", "", "_train_id"),
            )
        ]
    if family == "mapillary":
        part = "training" if split == "train" else "validation"
        return [Layout(f"{part}/images", f"{part}/{at}") for at in ("v1.2/labels", "labels")]
    folders = [f"/{condition}/val"] if condition else ["", "/val"]  # the last is HRDA's
    return [Layout(f"rgb_anon{at}", f"gt{at}", "_rgb_anon", "_gt_labelTrainIds") for at in folders]


def benchmark(name: str, *, mapillary_mapping: str = "robustnet", list_file: str = "") -> Dataset:
    family, *middle, split = name.split("_")
    encodings = {
        "gta5": (_GTA5, "Cityscapes label ids"),
        "synthia": (_SYNTHIA, "SYNTHIA ids, lane markings ignored"),
        "cityscapes": (_CITYSCAPES, "Cityscapes label ids"),
        "mapillary": (
            LabelEncoding.of_ids(_MAPILLARY[mapillary_mapping], range(66)),
            f"Mapillary v1.2 ids, {mapillary_mapping}",
        ),
    }
    encoding, mapping = encodings.get(family, (_TRAIN_IDS, "train ids"))
    layouts = _layouts(family, split, middle[0] if family == "acdc" and middle else "")
    sizes = {"bdd100k": (1280, 720), "synthia": (1280, 760), "acdc": (1920, 1080)}
    return Dataset(
        name,
        STREET_CLASSES,
        partial(_find, name, layouts, encoding, list_file),
        mapping,
        test_size=sizes.get(family, (2048, 1024)),
    )


def _find(name: str, layouts: Sequence[Layout], encoding: LabelEncoding, list_file: str) -> Listing:
    family, split = name.split("_")[0], name.split("_")[-1]
    root = data_root() / family
    present = [at for at in layouts if (root / at.images).is_dir() and (root / at.labels).is_dir()]
    if not present:
        raise UserError(
            f"{name} was not found. Expected {root / layouts[0].images} and "
            f"{root / layouts[0].labels}. DETECTRON2_DATASETS names the folder that holds {family}."
        )
    layout = max(present, key=lambda at: not (at.needs_split and not list_file))
    choose, chosen_by = None, layout.images
    if list_file:
        choose = partial(choose_listed, data_root() / list_file, image_suffix=layout.image_suffix)
        chosen_by = f"list file {Path(list_file).name}"
    elif layout.needs_split:
        choose, chosen_by = partial(_choose_official, name, root, split), f"split.mat, {split}"
    elif layout.images == "rgb_anon":
        choose, chosen_by = partial(_choose_folder, split), f"rgb_anon, {split}"
    listing = pair_folders(
        root / layout.images,
        root / layout.labels,
        encoding,
        image_suffix=layout.image_suffix,
        label_suffix=layout.label_suffix,
        choose=choose,
    )
    listing.split = chosen_by
    return listing


def _choose_folder(split: str, names: Iterable[str], problems: list[str]) -> list[str]:
    return [name for name in names if split in name.split("/")[:-1]]


def _choose_official(
    name: str, root: Path, split: str, names: Iterable[str], problems: list[str]
) -> list[str]:
    from scipy.io import loadmat

    options = f"Or set DATASETS.LISTS.{name} to a list file, or use {root.name}_all."
    if root.name == "synthia":
        raise UserError(
            f"SYNTHIA has no official split, so {name} needs {split} folders, as RobustNet makes "
            f"them from split_data/synthia_split_{split}.txt in its repository. {options}"
        )
    path = next(
        (p for p in (root / "split.mat", root / "read_mapping/split.mat") if p.exists()), None
    )
    if path is None:
        raise UserError(
            f"{name} needs {root / 'split.mat'}. It is in read_mapping.zip, on GTA5's download "
            f"page (Playing for Data). {options}"
        )
    try:
        wanted = {f"{int(number):05d}" for number in loadmat(path)[f"{split}Ids"].ravel()}
    except Exception as error:  # a damaged file can fail in any way
        raise UserError(f"Cannot read {split}Ids from {path}: {first_line(error)}.") from error
    known = set(names)
    problems += [
        f"{path} lists {frame}, which is not in {root}." for frame in sorted(wanted - known)
    ]
    return sorted(wanted & known)
