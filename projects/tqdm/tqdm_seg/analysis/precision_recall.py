"""Precision and recall of region proposals over a data set (tqdm, Appendix D)."""

import numpy as np

from ..classes import IGNORE

THRESHOLDS = 1000


class PrecisionRecall:
    """Histograms of each class's confidences, on that class's pixels and on the others."""

    def __init__(self, classes: int) -> None:
        self.counts = np.zeros((classes, 2, THRESHOLDS), np.int64)

    def add(self, class_index: int, confidence: np.ndarray, labels: np.ndarray) -> None:
        known = labels != IGNORE
        bins = np.minimum((confidence[known] * THRESHOLDS).astype(np.int64), THRESHOLDS - 1)
        bins += THRESHOLDS * (labels[known] == class_index)
        self.counts[class_index] += np.bincount(bins, minlength=2 * THRESHOLDS).reshape(2, -1)

    def curve(self, class_index: int) -> tuple[np.ndarray, np.ndarray] | None:
        """(recall, precision) from the highest threshold down; None if the class never occurs."""
        wrong, right = self.counts[class_index, :, ::-1].cumsum(1)
        proposed = (wrong + right) > 0
        if not right[-1]:
            return None
        return right[proposed] / right[-1], right[proposed] / (wrong + right)[proposed]


def average_precision(recall: np.ndarray, precision: np.ndarray) -> float:
    return float(np.diff(recall, prepend=0) @ precision)
