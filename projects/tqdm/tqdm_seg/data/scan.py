"""Checks every frame of a data set and counts its pixels, once: the findings are cached."""

import contextlib
import hashlib
import json
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..errors import UserError, some
from ..files import cache_folder, write_text
from .dataset import Dataset, Frame
from .images import checked_shape
from .labels import count_pixels

logger = logging.getLogger(__name__)


@dataclass
class Scan:
    dataset: Dataset
    split: str
    frames: list[Frame] = field(default_factory=list)  # those without a problem
    pixels: np.ndarray = field(default_factory=lambda: np.zeros(0))  # (frames, classes)
    skipped: list[str] = field(default_factory=list)  # image and label differ in size
    problems: list[str] = field(default_factory=list)

    def require_usable(self) -> "Scan":
        name = self.dataset.name
        if self.problems:
            listed = some(self.problems, separator="\n  ")
            raise UserError(f"{name} has {len(self.problems)} problem(s):\n  {listed}")
        if self.skipped:
            logger.warning(
                f"{name}: skipping {len(self.skipped)} frame(s). " + " ".join(self.skipped)
            )
        return self


def scan(dataset: Dataset) -> Scan:
    listing = dataset.find()
    result = Scan(dataset, listing.split, problems=list(listing.problems))
    counts = []
    for frame, finding in zip(listing.frames, _findings(dataset, listing.frames), strict=True):
        if "pixels" in finding:
            result.frames.append(frame)
            counts.append(finding["pixels"])
        elif "skipped" in finding:
            result.skipped.append(finding["skipped"])
        else:
            result.problems.append(finding["problem"])
    result.pixels = np.array(counts, np.int64).reshape(-1, len(dataset.class_names))
    if not result.problems:
        result.problems += _problems_of_the_whole(result)
    return result


def _problems_of_the_whole(result: Scan) -> list[str]:
    names, totals = result.dataset.class_names, result.pixels.sum(0)
    if not result.frames:
        return [" ".join(["It has no usable frames.", *result.skipped[:1]])]
    example = result.frames[0].label
    if not totals.any():
        return [f"Every pixel is ignored, in {example} and all other labels."]
    if result.dataset.has_default_ids and len(names) > 1 and not totals[1:].any():
        return [
            f"Only class 0 occurs: the labels, such as {example}, hold nothing but 0 and 255, and "
            f"255 means 'ignore'. For 0/255 masks, set IDS: {{{names[0]}: 0, {names[1]}: 255}}."
        ]
    return []


def _findings(dataset: Dataset, frames: list[Frame]) -> list[dict[str, Any]]:
    identity = dataset.name, str(frames[0].label.parent.resolve()) if frames else ""
    path = cache_folder() / "scans" / f"{_digest(identity)}.json"
    cached = {}
    with contextlib.suppress(OSError, ValueError):
        cached = json.loads(path.read_bytes())
    classes = len(dataset.class_names)
    keys = [_digest((frame, classes, _stamp(frame.image), _stamp(frame.label))) for frame in frames]
    missing = {key: frame for key, frame in zip(keys, frames, strict=True) if key not in cached}
    if missing:
        pool = ThreadPoolExecutor(os.cpu_count())  # the decoders release the interpreter lock
        try:
            found = pool.map(lambda frame: _examine(frame, classes), missing.values())
            progress = tqdm(found, f"Checking {dataset.name}", len(missing), leave=False)
            cached |= zip(missing, progress, strict=True)
        finally:
            pool.shutdown(cancel_futures=True)
        # A problem may pass without the file changing, as on a network disk.
        lasting = {key: cached[key] for key in keys if "problem" not in cached[key]}
        try:
            write_text(path, json.dumps(lasting))
        except UserError as error:
            logger.warning(f"{error} The next run will check {dataset.name} again.")
    return [cached[key] for key in keys]


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _examine(frame: Frame, classes: int) -> dict[str, Any]:
    try:
        shape, labels = checked_shape(frame.image), frame.read_labels()
    except UserError as error:
        return {"problem": str(error)}
    if shape != labels.shape:
        sizes = f"{shape[1]}x{shape[0]}, but its label is {labels.shape[1]}x{labels.shape[0]}"
        return {"skipped": f"{frame.image} is {sizes}."}
    return {"pixels": count_pixels(labels, classes)}
