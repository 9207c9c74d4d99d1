"""The record that describes a data set, and the frames that it lists."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import UserError, first_line
from .images import Bytes
from .labels import LabelEncoding, paint_annotations


def data_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser()


@dataclass(frozen=True)
class Annotations:
    """One image's share of a COCO file."""

    objects: tuple[Mapping[str, Any], ...]
    shape: tuple[int, int]
    background: int


@dataclass(frozen=True)
class Frame:
    name: str  # unique in its data set; a relative path without an extension
    image: Path
    label: Path
    encoding: LabelEncoding | Annotations

    def read_labels(self) -> Bytes:
        if isinstance(self.encoding, LabelEncoding):
            return self.encoding.read(self.label)
        try:
            encoding = self.encoding
            return paint_annotations(encoding.objects, encoding.shape, encoding.background)
        except (KeyError, TypeError, ValueError) as error:
            cause = first_line(error)
            raise UserError(f"{self.label}, for {self.image.name}: {cause}.") from error

    def as_dict(self) -> dict[str, Any]:
        """Detectron2's form. Label files hold the data set's own ids, so read them by `frame`."""
        return {"file_name": str(self.image), "sem_seg_file_name": str(self.label), "frame": self}


@dataclass
class Listing:
    frames: list[Frame] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # each names a file
    split: str = ""  # how the frames were chosen, for the protocol


@dataclass(frozen=True)
class Dataset:
    name: str
    class_names: tuple[str, ...]
    find: Callable[[], Listing]
    mapping: str  # how labels become classes, for the protocol
    test_size: tuple[int, int] | None = None  # a benchmark's (long, short) side
    scored: tuple[str, ...] | None = None  # None: every class
    fold: Mapping[str, str] = field(default_factory=dict)  # a class: the class it counts as
    has_default_ids: bool = False  # nobody has said what the label values mean
