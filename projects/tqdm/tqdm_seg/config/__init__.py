"""Detectron2's YAML configs, with this project's keys and a stricter loader."""

from detectron2.config import CfgNode

from .checks import check_config, refuse_unread_keys
from .defaults import add_defaults, default_config, plain
from .loader import SHIPPED_CONFIGS, apply_overrides, load_config, merge

__all__ = [
    "SHIPPED_CONFIGS",
    "CfgNode",
    "add_defaults",
    "apply_overrides",
    "check_config",
    "default_config",
    "load_config",
    "merge",
    "plain",
    "refuse_unread_keys",
]
