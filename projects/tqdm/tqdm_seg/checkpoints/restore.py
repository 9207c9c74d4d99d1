"""Rebuilding a trained network from its checkpoint, to use it or to train it further."""

import logging

import torch

from ..classes import STREET_CLASSES, checked_names, require_same_classes
from ..config import CfgNode, check_config
from ..errors import UserError, some
from ..modeling.network import Network
from .build import build_network, class_tokens, text_encoder
from .checkpoint import Checkpoint
from .tensors import load_state

logger = logging.getLogger(__name__)

# What the weights compute. Other settings, such as the window size, are the user's to change.
_NETWORK_KEYS = (
    "META_ARCHITECTURE", "CLASS_NAMES", "PIXEL_MEAN", "PIXEL_STD",
    "ENCODER", "TEXT", "TQDM", "IBAFORMER", "ZERO_SHOT",
)  # fmt: skip
_PER_CLASS = ("query_embed", "text_positions", "cls_embed.", "classifier.", "classes.table")


def encoder_name(cfg: CfgNode) -> str:
    is_mit = cfg.MODEL.META_ARCHITECTURE == "IBAFormer"
    return f"MiT-{cfg.MODEL.IBAFORMER.VARIANT}" if is_mit else cfg.MODEL.ENCODER.NAME


def _family(cfg: CfgNode) -> str:
    return f"{cfg.MODEL.META_ARCHITECTURE} with {encoder_name(cfg)}"


def _require_same_family(cfg: CfgNode, checkpoint: Checkpoint) -> None:
    if _family(cfg) != _family(checkpoint.cfg):
        raise UserError(
            f"{checkpoint.path} holds {_family(checkpoint.cfg)}, "
            f"but the config describes {_family(cfg)}."
        )


def adopt_network_settings(cfg: CfgNode, checkpoint: Checkpoint) -> CfgNode:
    """`cfg` with the network described as the checkpoint describes it."""
    _require_same_family(cfg, checkpoint)
    stored = checkpoint.cfg.clone().MODEL
    if cfg.MODEL.CLASS_NAMES:
        require_same_classes(
            stored.CLASS_NAMES, str(checkpoint.path), cfg.MODEL.CLASS_NAMES, "the config"
        )
    cfg = cfg.clone()
    cfg.defrost()
    cfg.MODEL.update({key: stored[key] for key in _NETWORK_KEYS})
    if stored.TQDM.QUERIES == "random":
        cfg.MODEL.LOSS.LANGUAGE_WEIGHT = 0.0
    return cfg


def restore_network(cfg: CfgNode, checkpoint: Checkpoint) -> Network:
    """The network of a config that has the checkpoint's network settings. Nothing is downloaded."""
    with torch.device("meta"):
        network = build_network(cfg, pretrained=False)
    load_state(network, checkpoint.weights, checkpoint.path)
    return network.eval()


def load_trained(checkpoint: Checkpoint, cfg: CfgNode | None = None) -> tuple[CfgNode, Network]:
    """The checkpoint's network, with the test settings of `cfg` or else its own."""
    cfg = checkpoint.cfg if cfg is None else adopt_network_settings(cfg, checkpoint)
    check_config(cfg)
    return cfg, restore_network(cfg, checkpoint)


def load_zero_shot(cfg: CfgNode) -> tuple[CfgNode, Network]:
    cfg = cfg.clone()
    cfg.MODEL.CLASS_NAMES = list(checked_names(cfg.MODEL.CLASS_NAMES or STREET_CLASSES))
    check_config(cfg)
    return cfg, build_network(cfg, pretrained=True).eval()


def fine_tune_network(cfg: CfgNode, checkpoint: Checkpoint) -> Network:
    """A network for a fresh run, started from a checkpoint that may have other classes.

    `cfg` takes over the settings that the weights were trained with and that no user chooses.
    """
    _require_same_family(cfg, checkpoint)
    stored, weights = checkpoint.cfg.MODEL, dict(checkpoint.weights)
    cfg.MODEL.ENCODER.IMAGE_SIZE = stored.ENCODER.IMAGE_SIZE
    cfg.MODEL.ENCODER.ALIGN_PATCHES = stored.ENCODER.ALIGN_PATCHES
    if "classes.encoder.pos_embed" in weights:
        needed = max(tokens.shape[1] for tokens in class_tokens(cfg).values())
        if needed <= stored.TEXT.CONTEXT_LENGTH:
            cfg.MODEL.TEXT.CONTEXT_LENGTH = stored.TEXT.CONTEXT_LENGTH
        else:  # the authors cut the position table short; the frozen original has all of it
            original = text_encoder(cfg, pretrained=True)
            weights["classes.encoder.pos_embed"] = original.pos_embed.data

    network = build_network(cfg, pretrained=False)
    fresh = {}
    if tuple(stored.CLASS_NAMES) != tuple(cfg.MODEL.CLASS_NAMES):
        state = network.state_dict()
        fresh = {key: state[key] for key in state if any(part in key for part in _PER_CLASS)}
    load_state(network, weights | fresh, checkpoint.path)
    logger.info(
        f"Reused {len(weights.keys() - fresh.keys())} tensors of {checkpoint.path}. "
        f"Initialised anew, for the new classes: {some(list(fresh), 10) or 'none'}."
    )
    return network
