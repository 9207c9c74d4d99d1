"""The confusion matrix, and the scores that follow from it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ..classes import IGNORE
from ..data.images import Bytes

_CHUNK = 2**20  # bincount widens its input to 8 bytes per pixel


def confusion_matrix(truth: Bytes, predicted: Bytes, classes: int) -> np.ndarray:
    """(K, K) pixel counts, by true class and then predicted class, without ignored pixels."""
    if truth.shape != predicted.shape:
        raise ValueError(f"labels are {truth.shape}, but the prediction is {predicted.shape}")
    pairs = truth.ravel().astype(np.uint16) * np.uint16(classes) + predicted.ravel()
    counts = np.zeros((IGNORE + 1) * classes, np.int64)
    for start in range(0, len(pairs), _CHUNK):
        counts += np.bincount(pairs[start : start + _CHUNK], minlength=len(counts))
    return counts.reshape(-1, classes)[:classes]


def fold_matrix(matrix: np.ndarray, names: Sequence[str], fold: Mapping[str, str]) -> np.ndarray:
    """Counts each folded class as its coarser one, in labels and predictions alike."""
    into = np.array([names.index(fold.get(name, name)) for name in names])
    folded = np.zeros_like(matrix)
    np.add.at(folded, (into[:, None], into), matrix)
    return folded


def summarize(
    matrix: np.ndarray, names: Sequence[str], scored: Collection[str] | None = None
) -> dict[str, Any]:
    """Percentages. As in Cityscapes, the mean covers the scored classes with a non-empty union."""
    hits = matrix.diagonal()
    unions = matrix.sum(0) + matrix.sum(1) - hits
    ious = {
        name: 100 * float(hit / union) if union else None
        for name, hit, union in zip(names, hits, unions, strict=True)
        if scored is None or name in scored
    }
    accuracy = 100 * float(hits.sum() / matrix.sum()) if matrix.any() else None
    return {"mIoU": mean_of(ious.values()), "accuracy": accuracy, "IoU": ious}


def mean_of(values: Any) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
