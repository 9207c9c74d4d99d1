"""`tqdm-seg analyze`."""

import argparse
import json
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from ..analysis import figures, probes
from ..analysis.precision_recall import PrecisionRecall, average_precision
from ..classes import require_same_classes
from ..config import CfgNode
from ..data.catalog import get_dataset
from ..data.images import read_image
from ..data.scan import scan
from ..errors import UserError, suggestion
from ..files import write_text
from ..inference.predictor import Predictor
from ..inference.settings import protocol_of
from ..modeling.layers import resize
from ..runtime import choose_device
from .inputs import find_images
from .model import add_model_arguments, load_network

logger = logging.getLogger(__name__)
MAX_IMAGES, PANEL_SIDE, DEFAULT_CLASSES = 24, 640, 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    analyses = parser.add_subparsers(required=True, dest="analysis")
    for name, draw, summary in (
        ("similarity", _similarity, "image-text similarity maps (Fig. 1)"),
        ("proposals", _proposals, "the initial queries' region proposals (Fig. 6)"),
        ("precision-recall", _precision_recall, "the proposals' curves and AP (Fig. 5)"),
        ("coherence", _coherence, "one pixel's similarity to all others (Fig. 7)"),
        ("iou-diff", _iou_difference, "per-class IoU differences between two runs"),
    ):
        analysis = analyses.add_parser(name, help=summary, description=summary)
        analysis.set_defaults(draw=draw)
        add = analysis.add_argument
        add("--output", type=Path, required=True, metavar="DIR")
        if name == "iou-diff":
            add("runs", nargs=2, type=Path, help="two results.json files, or their folders")
            continue
        add_model_arguments(analysis)
        if name == "precision-recall":
            add("--dataset", required=True)
        else:
            add("--input", nargs="+", required=True, metavar="PATH")
        if name == "coherence":
            add("--pixel", nargs=2, type=int, required=True, metavar=("X", "Y"), help="of image 1")
        elif name != "precision-recall":
            add("--show", nargs="+", metavar="CLASS", help="default: the most prominent classes")


def run(args: argparse.Namespace) -> int:
    path = args.output / f"{args.analysis}.png"
    figures.save(args.draw(args), path)
    logger.info(f"Wrote {path}")
    return 0


def _images(args: argparse.Namespace) -> list[Path]:
    paths, failures = find_images(args.input, skip=args.output)
    if failures:
        raise UserError(" ".join(failures))
    if len(paths) > MAX_IMAGES:
        raise UserError(f"One figure takes at most {MAX_IMAGES} images, not {len(paths)}.")
    return paths


def _predictor(cfg: CfgNode, probe: probes.Probe) -> Predictor:
    return Predictor(probe, choose_device(cfg.MODEL.DEVICE), cfg.TEST.PRECISION)


def _rows(cfg: CfgNode, probe: probes.Probe, paths: Iterable[Path]) -> list[Any]:
    """(name, image, maps) for each image, at the size of a panel."""
    predictor, rows = _predictor(cfg, probe), []
    for path in paths:
        image = read_image(path)
        scale = min(1, PANEL_SIDE / max(image.shape[:2]))
        shape = [max(1, round(side * scale)) for side in image.shape[:2]]
        maps = resize(predictor(image, protocol_of(cfg))[None], shape)[0].cpu().numpy()
        rows.append((path.name, cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA), maps))
    return rows


def _chosen(names: Sequence[str], show: Sequence[str] | None, rows: list[Any]) -> list[int]:
    if show is None:
        wins = sum(np.bincount(maps.argmax(0).ravel(), minlength=len(names)) for *_, maps in rows)
        return sorted(np.argsort(-wins)[:DEFAULT_CLASSES].tolist())
    if unknown := [name for name in show if name not in names]:
        raise UserError(f"The model has no class {unknown[0]!r}.{suggestion(unknown[0], names)}")
    return [names.index(name) for name in show]


def _similarity(args: argparse.Namespace) -> Any:
    paths, (cfg, network) = _images(args), load_network(args)
    rows = _rows(cfg, probes.similarity_probe(network), paths)
    return _class_maps(cfg, args, rows, "cosine, scaled to 0-1 in each panel", rescale=True)


def _proposals(args: argparse.Namespace) -> Any:
    paths, (cfg, network) = _images(args), load_network(args)
    rows = _rows(cfg, probes.proposal_probe(network), paths)
    return _class_maps(cfg, args, rows, "confidence of the initial query", rescale=False)


def _class_maps(
    cfg: CfgNode, args: argparse.Namespace, rows: list[Any], legend: str, *, rescale: bool
) -> Any:
    chosen = _chosen(cfg.MODEL.CLASS_NAMES, args.show, rows)
    rows = [(name, image, maps[chosen]) for name, image, maps in rows]
    if rescale:
        for *_, maps in rows:
            maps -= maps.min((1, 2), keepdims=True)
            maps /= maps.max((1, 2), keepdims=True).clip(1e-12)
    return figures.heat_maps(rows, [cfg.MODEL.CLASS_NAMES[i] for i in chosen], legend=legend)


def _coherence(args: argparse.Namespace) -> Any:
    paths, (cfg, network) = _images(args), load_network(args)
    first = read_image(paths[0])
    probe = probes.coherence_probe(network, first, tuple(args.pixel), protocol_of(cfg))
    return figures.heat_maps(
        _rows(cfg, probe, paths),
        ["before the pixel decoder", "after the pixel decoder"],
        legend="cosine with the marked pixel",
        mark=(args.pixel[0] / first.shape[1], args.pixel[1] / first.shape[0]),
    )


def _precision_recall(args: argparse.Namespace) -> Any:
    cfg, network = load_network(args)
    names, dataset = cfg.MODEL.CLASS_NAMES, get_dataset(cfg, args.dataset)
    require_same_classes(dataset.class_names, dataset.name, names, "the model")
    predictor, counts = _predictor(cfg, probes.proposal_probe(network)), PrecisionRecall(len(names))
    for frame in tqdm(scan(dataset).require_usable().frames, unit="image"):
        labels = frame.read_labels()
        maps = predictor(read_image(frame.image), protocol_of(cfg, dataset.test_size))
        for index, confidence in enumerate(maps):
            full_size = resize(confidence[None, None], labels.shape)[0, 0]
            counts.add(index, full_size.cpu().numpy(), labels)
    curves = {name: curve for index, name in enumerate(names) if (curve := counts.curve(index))}
    precisions = {name: 100 * average_precision(*curve) for name, curve in curves.items()}
    write_text(args.output / "average_precision.json", json.dumps(precisions, indent=1))
    return figures.precision_recall_curves(curves)


def _iou_difference(args: argparse.Namespace) -> Any:
    paths = [run / "results.json" if run.is_dir() else run for run in args.runs]
    try:
        differences = figures.iou_differences(*(json.loads(path.read_bytes()) for path in paths))
    except (json.JSONDecodeError, KeyError, TypeError, UnicodeDecodeError) as error:
        raise UserError(f"{paths[0]} and {paths[1]} are not both results.json files.") from error
    return figures.difference_bars(differences, f"{args.runs[1]} minus {args.runs[0]}")
