"""Our checkpoint format, and the one function that opens every kind of trained model.

docs/checkpoints.md describes the layouts.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from detectron2.config import get_cfg

from ..classes import STREET_CLASSES
from ..config import SHIPPED_CONFIGS, CfgNode, default_config, load_config, merge, plain
from ..errors import UserError, first_line
from ..files import atomic_write, write_text
from . import released
from .hub import locate
from .tensors import State, read_file

FORMAT_VERSION = 1
WEIGHTS_NAME, CONFIG_NAME, FINAL_NAME = "model.safetensors", "config.json", "model_final.pth"
_NETWORK_PREFIX = "network."  # as the meta-architectures name it, so Detectron2's loader works


@dataclass
class Checkpoint:
    path: Path
    cfg: CfgNode
    weights: State  # the network's state dict
    training: dict[str, Any] = field(default_factory=dict)  # what --resume needs, if present


def changed_settings(cfg: CfgNode) -> dict[str, Any]:
    """The config as plain data, without those of Detectron2's keys that are at their default.

    Those differ between its versions. Ours are all kept, so a later default cannot change a model.
    """

    def differences(ours: dict[str, Any], stock: dict[str, Any]) -> dict[str, Any]:
        return {
            key: differences(value, stock[key])
            if isinstance(value, dict) and key in stock
            else value
            for key, value in ours.items()
            if key not in stock or value != stock[key]
        }

    settings = differences(plain(cfg), plain(get_cfg()))
    settings["MODEL"].pop("DEVICE", None)  # the reader's machine decides
    return settings


def _header(cfg: CfgNode) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "class_names": list(cfg.MODEL.CLASS_NAMES),
        "config": changed_settings(cfg),
    }


def write_checkpoint(path: Path, cfg: CfgNode, weights: State, training: dict[str, Any]) -> None:
    model = {_NETWORK_PREFIX + key: tensor for key, tensor in weights.items()}
    with atomic_write(path) as file:
        torch.save({**_header(cfg), "model": model, "training": training}, file)


def write_folder(folder: Path, cfg: CfgNode, weights: State) -> None:
    cfg = cfg.clone()
    cfg.defrost()
    # A shared model should not reveal where its owner keeps things.
    cfg.DATASETS, cfg.OUTPUT_DIR, cfg.MODEL.WEIGHTS = default_config().DATASETS, "./output", ""
    header = json.dumps(_header(cfg), indent=2)
    tensors = {key: tensor.cpu().contiguous().clone() for key, tensor in weights.items()}
    with atomic_write(folder / WEIGHTS_NAME) as file:
        file.write(safetensors.torch.save(tensors))
    write_text(folder / CONFIG_NAME, header)


def read_checkpoint(source: str | Path) -> Checkpoint:
    """Opens our `.pth`, the authors' `.pth`, a saved folder, a run's folder or a hub repository."""
    path = locate(source, [WEIGHTS_NAME, FINAL_NAME])
    contents = read_file(path)
    if released.is_released(state := contents.get("state_dict", contents)):
        return _from_released(path, state, contents.get("meta", {}))
    if path.suffix == ".safetensors":
        config_path = locate(path.parent if Path(source).is_file() else source, [CONFIG_NAME])
        header = _read_json(config_path)
        return Checkpoint(path, _stored_config(config_path, header), contents)
    cfg = _stored_config(path, contents)
    weights = {key.removeprefix(_NETWORK_PREFIX): t for key, t in contents["model"].items()}
    return Checkpoint(path, cfg, weights, contents.get("training", {}))


def _stored_config(path: Path, header: dict[str, Any]) -> CfgNode:
    version = header.get("format_version")
    if not isinstance(version, int) or not isinstance(header.get("config"), dict):
        raise UserError(f"{path} belongs to neither a tqdm-seg model nor the tqdm authors' model.")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this tqdm-seg reads up to "
            f"{FORMAT_VERSION}. Please upgrade it."
        )
    cfg = default_config()
    merge(cfg, header["config"], path)
    return cfg


def _from_released(path: Path, state: State, meta: dict[str, Any]) -> Checkpoint:
    try:
        weights = released.translate_state(state)
        config_name, model = released.describe(weights)
    except (KeyError, IndexError, ValueError) as error:
        raise UserError(f"{path} is an incomplete tqdm model: {first_line(error)}.") from error
    cfg = load_config(SHIPPED_CONFIGS / config_name)
    merge(cfg, {"MODEL": model | {"CLASS_NAMES": meta.get("CLASSES") or STREET_CLASSES}}, path)
    cfg.DATASETS.TRAIN = ()  # the file does not say
    return Checkpoint(path, cfg, weights)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {first_line(error)}.") from error
