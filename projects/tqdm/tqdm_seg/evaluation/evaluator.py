"""Detectron2's evaluator interface, in memory that does not grow with the data set."""

import base64
import io
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm
from PIL import Image

from ..classes import CITYSCAPES_LABEL_IDS, STREET_CLASSES
from ..data.dataset import Dataset, Frame
from ..data.images import Bytes, read_image
from ..files import atomic_write
from ..inference.drawing import blend
from .confusion import confusion_matrix, fold_matrix, summarize

EXAMPLES = 3  # best and worst images kept for the report
THUMBNAIL_WIDTH = 400


class SegmentationEvaluator(DatasetEvaluator):
    """Inputs are the catalog's dicts. An output has `labels` (H, W) or `sem_seg` (K, H, W)."""

    def __init__(self, dataset: Dataset, predictions_folder: Path | None = None) -> None:
        self.dataset, self.predictions_folder = dataset, predictions_folder
        self.reset()

    def reset(self) -> None:
        self.matrix = np.zeros((len(self.dataset.class_names),) * 2, np.int64)
        self.images = 0
        self.examples: list[dict[str, Any]] = []

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        names, fold = self.dataset.class_names, self.dataset.fold
        for record, output in zip(inputs, outputs, strict=True):
            frame: Frame = record["frame"]
            labels = output["labels"] if "labels" in output else output["sem_seg"].argmax(0).byte()
            predicted, truth = labels.cpu().numpy(), frame.read_labels()
            matrix = fold_matrix(confusion_matrix(truth, predicted, len(names)), names, fold)
            self.matrix += matrix
            self.images += 1
            if (score := summarize(matrix, names, self.dataset.scored)["mIoU"]) is not None:
                example = {"name": frame.name, "mIoU": score}
                self.examples = _extremes([*self.examples, example])
                if example in self.examples:
                    image = record["pixels"] if "pixels" in record else read_image(frame.image)
                    example["picture"] = _thumbnail(image, truth, predicted, self.dataset)
            if self.predictions_folder is not None:
                self._write_submission(self.predictions_folder, frame, predicted)

    def evaluate(self) -> dict[str, Any]:
        parts = comm.all_gather((self.matrix, self.images, self.examples))
        matrix = np.sum([part[0] for part in parts], axis=0)
        return {
            **summarize(matrix, self.dataset.class_names, self.dataset.scored),
            "images": sum(part[1] for part in parts),
            "confusion": matrix.tolist(),
            "examples": _extremes([example for part in parts for example in part[2]]),
        }

    def _write_submission(self, folder: Path, frame: Frame, predicted: Bytes) -> None:
        """Cityscapes takes label ids, and ACDC train ids under labelTrainIds/."""
        if (
            self.dataset.name.startswith("cityscapes_")
            and self.dataset.class_names == STREET_CLASSES
        ):
            predicted = np.array(CITYSCAPES_LABEL_IDS, np.uint8)[predicted]
        if self.dataset.name.startswith("acdc_"):
            folder = folder / "labelTrainIds"
        with atomic_write(folder / Path(frame.name).parent / f"{frame.image.stem}.png") as file:
            Image.fromarray(predicted).save(file, "PNG")


def _extremes(examples: list[dict[str, Any]]) -> list[dict[str, Any]]:
    ranked = sorted(examples, key=lambda example: (-example["mIoU"], example["name"]))
    return ranked if len(ranked) <= 2 * EXAMPLES else ranked[:EXAMPLES] + ranked[-EXAMPLES:]


def _thumbnail(image: Bytes, truth: Bytes, predicted: Bytes, dataset: Dataset) -> str:
    """The image, its labels and the prediction side by side, as a base64 JPEG."""
    scale = THUMBNAIL_WIDTH / max(truth.shape)
    size = [max(1, round(side * scale)) for side in truth.shape[::-1]]
    small = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
    maps = [cv2.resize(each, size, interpolation=cv2.INTER_NEAREST) for each in (truth, predicted)]
    panels = [small, *(blend(small, np.asarray(each), dataset.class_names, 0.7) for each in maps)]
    jpeg = io.BytesIO()
    Image.fromarray(np.hstack(panels)).save(jpeg, "JPEG", quality=85)
    return base64.b64encode(jpeg.getvalue()).decode()
