"""The flags that choose a model, shared by demo, export and analyze."""

import argparse
import logging

from ..checkpoints.checkpoint import read_checkpoint
from ..checkpoints.restore import load_trained, load_zero_shot
from ..classes import checked_names
from ..config import SHIPPED_CONFIGS, CfgNode, apply_overrides, load_config
from ..errors import UserError
from ..inference.segmenter import Segmenter
from ..modeling.network import Network

logger = logging.getLogger(__name__)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--weights", help="a checkpoint, a folder or a Hugging Face id; without one, zero-shot")
    add("--config-file", help="test settings to use instead of those stored with the weights")
    add("--classes", nargs="+", metavar="NAME", help="for zero-shot; default: the street classes")
    add("--opts", nargs="+", default=[], metavar="KEY VALUE", help="settings to override")


def load_network(args: argparse.Namespace) -> tuple[CfgNode, Network]:
    cfg = load_config(args.config_file or SHIPPED_CONFIGS / "zero_shot.yaml", args.opts)
    weights = args.weights or cfg.MODEL.WEIGHTS
    checkpoint = read_checkpoint(weights) if weights else None
    if checkpoint is not None and not args.config_file:
        cfg = checkpoint.cfg.clone()
        apply_overrides(cfg, args.opts)
    if args.classes:
        cfg.MODEL.CLASS_NAMES = list(checked_names(args.classes))
    if checkpoint is not None:
        return load_trained(checkpoint, cfg)
    if cfg.MODEL.META_ARCHITECTURE != "ZeroShotCLIP":
        raise UserError(
            f"{args.config_file} describes a model that needs training, so give its --weights. "
            "For zero-shot, leave out --config-file."
        )
    logger.info("No weights were given, so this is zero-shot: pretrained encoders, no training.")
    return load_zero_shot(cfg)


def load_segmenter(args: argparse.Namespace) -> Segmenter:
    cfg, network = load_network(args)
    return Segmenter(cfg, network, {}, device=cfg.MODEL.DEVICE, precision=cfg.TEST.PRECISION)
