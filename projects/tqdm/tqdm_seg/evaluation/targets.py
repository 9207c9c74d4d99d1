"""Scores a predictor on every target, and records how."""

import importlib.metadata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectron2.utils import comm
from tqdm import tqdm

from .. import __version__
from ..config import CfgNode
from ..data.benchmarks import SYNTHIA_ABSENT
from ..data.dataset import Frame
from ..data.images import read_image
from ..data.loader import prefetch
from ..data.scan import Scan
from ..inference.predictor import Predictor
from ..inference.settings import protocol_of
from ..inference.sliding_window import best_classes
from .confusion import mean_of
from .evaluator import SegmentationEvaluator

RESULTS_VERSION = 1


def evaluate_targets(
    cfg: CfgNode, predictor: Predictor, targets: Sequence[Scan], model: dict[str, Any]
) -> dict[str, Any]:
    """The contents of results.json. `model` describes the checkpoint, with its `sources`."""
    scores = {target.dataset.name: _evaluate(cfg, predictor, target) for target in targets}
    results = {
        "format_version": RESULTS_VERSION,
        "mean_mIoU": mean_of(score["mIoU"] for score in scores.values()),
    }
    sources = model["sources"]
    if sources and all(source.startswith("synthia_") for source in sources):
        for score in scores.values():
            kept = (iou for name, iou in score["IoU"].items() if name not in SYNTHIA_ABSENT)
            score["mIoU_16"] = mean_of(kept)
        results["mean_mIoU_16"] = mean_of(score["mIoU_16"] for score in scores.values())
    versions = {name: importlib.metadata.version(name) for name in ("torch", "timm", "detectron2")}
    return results | {
        "class_names": list(cfg.MODEL.CLASS_NAMES),
        "model": model,
        "versions": {"tqdm-seg": __version__, **versions},
        "datasets": scores,
    }


def _evaluate(cfg: CfgNode, predictor: Predictor, target: Scan) -> dict[str, Any]:
    dataset = target.dataset
    protocol = protocol_of(cfg, dataset.test_size)
    folder = Path(cfg.OUTPUT_DIR, "predictions", dataset.name)
    evaluator = SegmentationEvaluator(dataset, folder if cfg.TEST.SAVE_PREDICTIONS else None)
    frames = target.frames[comm.get_rank() :: comm.get_world_size()]

    def read(frame: Frame) -> dict[str, Any]:
        return frame.as_dict() | {"pixels": read_image(frame.image)}

    records = prefetch(read, frames, workers=min(cfg.DATALOADER.NUM_WORKERS, 2), ahead=2)
    quiet = not comm.is_main_process()
    for record in tqdm(records, f"Scoring {dataset.name}", len(frames), False, disable=quiet):
        image = record["pixels"]
        labels = best_classes(predictor(image, protocol), image.shape[:2])
        evaluator.process([record], [{"labels": labels}])
    scores = evaluator.evaluate()
    scores["protocol"] = {
        "split": target.split,
        "images": scores["images"],
        "skipped": target.skipped,
        "resize": {"size": protocol.size, "enlarge": protocol.fill_size},
        "window": protocol.window,
        "stride": protocol.stride,
        "scales": protocol.scales,
        "flip": protocol.flip,
        "cross_sample_batch": predictor.network.window_batch or 0,
        "label_mapping": dataset.mapping,
        "fold": dict(dataset.fold),
        "precision": predictor.precision,
    }
    return scores
