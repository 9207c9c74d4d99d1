"""A whole run: check the data, train or load a model, score it, and write the reports."""

import contextlib
import logging
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from detectron2.engine import default_writers, hooks
from detectron2.utils import comm
from detectron2.utils.file_io import PathManager

from ..checkpoints.build import build_network
from ..checkpoints.checkpoint import Checkpoint, read_checkpoint
from ..checkpoints.restore import (
    adopt_network_settings,
    encoder_name,
    fine_tune_network,
    load_trained,
    restore_network,
)
from ..classes import require_same_classes
from ..config import CfgNode
from ..data.catalog import get_dataset
from ..data.loader import training_samples
from ..data.scan import Scan, scan
from ..errors import UserError
from ..evaluation.report import format_table, write_reports
from ..evaluation.targets import evaluate_targets
from ..files import write_text
from ..inference.predictor import Predictor
from ..modeling.network import Network
from ..runtime import choose_device, choose_precision
from .hooks import Checkpoints, Periodic
from .meta_arch import MetaArchitecture, class_names_of
from .run_folder import RunFolder
from .trainer import Trainer

logger = logging.getLogger(__name__)
LOG_PERIOD = 20


def train(cfg: CfgNode, *, resume: bool = False) -> dict[str, Any]:
    """Trains, then scores the last checkpoint. Returns the contents of results.json."""
    folder = RunFolder(cfg.OUTPUT_DIR)
    with folder.claimed() if comm.is_main_process() else contextlib.nullcontext():
        if folder.checkpoints() and not resume:
            raise UserError(
                f"{folder.path} already holds a run. Continue it with --resume, score it with "
                "--eval-only, or choose another OUTPUT_DIR."
            )
        targets = _train(cfg.clone(), folder)
        comm.synchronize()
        return _score_checkpoint(cfg, folder.newest(), targets) if targets else {}


def evaluate(cfg: CfgNode) -> dict[str, Any]:
    """Scores MODEL.WEIGHTS, or else the newest checkpoint in OUTPUT_DIR."""
    if not cfg.DATASETS.TEST:
        raise UserError("DATASETS.TEST names no data set to score.")
    if cfg.MODEL.WEIGHTS:
        return _score_checkpoint(cfg, read_checkpoint(cfg.MODEL.WEIGHTS))
    if cfg.MODEL.META_ARCHITECTURE != "ZeroShotCLIP":
        return _score_checkpoint(cfg, RunFolder(cfg.OUTPUT_DIR).newest())
    cfg = cfg.clone()
    cfg.MODEL.CLASS_NAMES = class_names_of(cfg)
    targets = _scan(cfg, cfg.DATASETS.TEST)
    return _score(cfg, build_network(cfg, pretrained=True), targets, _describe(cfg, []))


def _scan(cfg: CfgNode, names: Sequence[str]) -> list[Scan]:
    datasets = [get_dataset(cfg, name) for name in names]
    for dataset in datasets:
        require_same_classes(dataset.class_names, dataset.name, cfg.MODEL.CLASS_NAMES, "the model")
    if comm.is_main_process():
        scans = [scan(dataset) for dataset in datasets]
    comm.synchronize()
    if not comm.is_main_process():  # from the cache that the first process has just filled
        scans = [scan(dataset) for dataset in datasets]
    for result in scans:
        result.require_usable()
    return scans


def _check_trainable(cfg: CfgNode) -> None:
    if cfg.MODEL.META_ARCHITECTURE == "ZeroShotCLIP":
        raise UserError("A zero-shot model has nothing to train. Score it with --eval-only.")
    if not cfg.DATASETS.TRAIN:
        raise UserError("DATASETS.TRAIN names no data set to train on.")
    processes, parts = comm.get_world_size(), cfg.SOLVER.ACCUMULATION_STEPS
    if cfg.SOLVER.IMS_PER_BATCH % (processes * parts):
        raise UserError(
            f"SOLVER.IMS_PER_BATCH ({cfg.SOLVER.IMS_PER_BATCH}) must be a multiple of the "
            f"processes ({processes}) times SOLVER.ACCUMULATION_STEPS ({parts})."
        )


def _train(cfg: CfgNode, folder: RunFolder) -> list[Scan]:
    """Brings the run to SOLVER.MAX_ITER, and returns the checked targets."""
    _check_trainable(cfg)
    device = choose_device(cfg.MODEL.DEVICE)
    choose_precision(cfg.TEST.PRECISION, device)  # fails now, not after the training
    resumed = folder.newest()
    start = resumed.training.get("iteration", 0) if resumed else 0
    if len(set(comm.all_gather(start))) > 1:
        raise UserError(f"The processes see different checkpoints: {folder.path} must be shared.")
    if resumed is not None:
        if not resumed.training:
            raise UserError(
                f"{resumed.path} has no training state; start from it with MODEL.WEIGHTS."
            )
        cfg = adopt_network_settings(cfg, resumed)
    cfg.MODEL.CLASS_NAMES = class_names_of(cfg)
    if cfg.SEED < 0:
        cfg.SEED = resumed.cfg.SEED if resumed else comm.all_gather(secrets.randbits(31))[0]
    sources, targets = _scan(cfg, cfg.DATASETS.TRAIN), _scan(cfg, cfg.DATASETS.TEST)
    if start >= cfg.SOLVER.MAX_ITER:
        logger.info(f"The run in {folder.path} has already finished its {start} iterations.")
        return targets

    trainer = Trainer(cfg, MetaArchitecture(cfg, _initial_network(cfg, resumed)).to(device))
    if resumed is not None:
        trainer.load_state_dict(resumed.training)
        logger.info(f"Resuming from {resumed.path}")
        del resumed  # unmaps the file, so that pruning it frees its disk space
    trainer.register_hooks(_hooks(cfg, trainer, folder, targets))
    trainer.batches = training_samples(cfg, sources).batches(
        cfg.SOLVER.IMS_PER_BATCH,
        start=start,
        rank=comm.get_rank(),
        ranks=comm.get_world_size(),
        workers=cfg.DATALOADER.NUM_WORKERS,
    )
    if comm.is_main_process():
        write_text(folder.path / "config.yaml", cfg.dump())
    logger.info(f"Training on {device} in {trainer.precision}, with seed {cfg.SEED}.")
    torch.backends.cudnn.benchmark = cfg.CUDNN_BENCHMARK
    with contextlib.closing(trainer.batches):
        trainer.train(start, cfg.SOLVER.MAX_ITER)
    return targets


def _initial_network(cfg: CfgNode, resumed: Checkpoint | None) -> Network:
    torch.manual_seed(cfg.SEED)
    if resumed is not None:
        network = restore_network(cfg, resumed)
    elif cfg.MODEL.WEIGHTS:
        network = fine_tune_network(cfg, read_checkpoint(cfg.MODEL.WEIGHTS))
    else:
        network = build_network(cfg, pretrained=True)
    for tensor in network.state_dict(keep_vars=True).values():
        tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)  # off the file
    return network


def _hooks(cfg: CfgNode, trainer: Trainer, folder: RunFolder, targets: list[Scan]) -> list[Any]:
    def save(done: int) -> None:
        if comm.is_main_process():
            folder.save(cfg, trainer.weights(), trainer.state_dict() | {"iteration": done})
        comm.synchronize()

    def score(done: int) -> None:
        with trainer.average.applied():
            predictor = Predictor(trainer.network, trainer.device, cfg.TEST.PRECISION)
        results = evaluate_targets(cfg, predictor, targets, _describe(cfg, cfg.DATASETS.TRAIN))
        for name, scores in results["datasets"].items():
            trainer.storage.put_scalar(f"mIoU/{name}", scores["mIoU"] or 0, smoothing_hint=False)
        logger.info(f"After {done} iterations:\n{format_table(results)}")

    steps = [
        hooks.IterationTimer(),
        Checkpoints(cfg.SOLVER.CHECKPOINT_PERIOD, save),
        Periodic(cfg.TEST.EVAL_PERIOD if targets else 0, score),
    ]
    if comm.is_main_process():
        PathManager.set_logging(False)  # iopath 0.1.9 prints a traceback from its own telemetry
        writers = default_writers(cfg.OUTPUT_DIR, cfg.SOLVER.MAX_ITER)
        steps.append(hooks.PeriodicWriter(writers, LOG_PERIOD))
    return steps


def _describe(cfg: CfgNode, sources: Sequence[str], **details: Any) -> dict[str, Any]:
    return {
        "architecture": cfg.MODEL.META_ARCHITECTURE,
        "encoder": encoder_name(cfg),
        "sources": list(sources),
        **details,
    }


def _score_checkpoint(
    cfg: CfgNode, checkpoint: Checkpoint | None, targets: list[Scan] | None = None
) -> dict[str, Any]:
    if checkpoint is None:
        raise UserError(f"There is no checkpoint in {cfg.OUTPUT_DIR}. Set MODEL.WEIGHTS to one.")
    cfg, network = load_trained(checkpoint, cfg)
    # The authors' files and saved folders do not say what they were trained on.
    sources = checkpoint.cfg.DATASETS.TRAIN or cfg.DATASETS.TRAIN
    iteration = checkpoint.training.get("iteration")
    model = _describe(cfg, sources, checkpoint=str(checkpoint.path), iteration=iteration)
    return _score(cfg, network, targets or _scan(cfg, cfg.DATASETS.TEST), model)


def _score(
    cfg: CfgNode, network: Network, targets: list[Scan], model: dict[str, Any]
) -> dict[str, Any]:
    predictor = Predictor(network, choose_device(cfg.MODEL.DEVICE), cfg.TEST.PRECISION)
    results = evaluate_targets(cfg, predictor, targets, model)
    if comm.is_main_process():
        write_reports(results, Path(cfg.OUTPUT_DIR))
        logger.info(f"Scores:\n{format_table(results)}")
        logger.info(f"Wrote results.json and report.html in {cfg.OUTPUT_DIR}")
    return results
