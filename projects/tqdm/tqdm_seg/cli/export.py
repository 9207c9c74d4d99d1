"""`tqdm-seg export`."""

import argparse
import logging
from pathlib import Path

from ..errors import UserError
from ..inference.export import metadata, save_onnx, save_program, trace
from ..inference.settings import protocol_of
from .model import add_model_arguments, load_network

logger = logging.getLogger(__name__)
WRITERS = {"onnx": save_onnx, "pt2": save_program}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--output",
        type=Path,
        required=True,
        help="a folder for model.onnx and model.pt2, or one file that ends in .onnx or .pt2",
    )


def run(args: argparse.Namespace) -> int:
    cfg, network = load_network(args)
    if cfg.TEST.CROSS_SAMPLE_BATCH:
        raise UserError("Exported windows are independent: set TEST.CROSS_SAMPLE_BATCH to 0.")
    is_file = args.output.suffix[1:] in WRITERS
    program = trace(network, cfg.TEST.WINDOW)
    for path in [args.output] if is_file else [args.output / f"model.{kind}" for kind in WRITERS]:
        WRITERS[path.suffix[1:]](program, path, metadata(cfg.MODEL.CLASS_NAMES, protocol_of(cfg)))
        logger.info(f"Wrote {path}")
    return 0
