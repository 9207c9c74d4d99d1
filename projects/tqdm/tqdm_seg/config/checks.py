"""Refuses settings that are out of range, or that this project would silently ignore."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

from detectron2.config import CfgNode, get_cfg

from ..errors import UserError
from ..modeling.segformer import MIT_VARIANTS
from .defaults import plain

_CHOICES = {
    "MODEL.META_ARCHITECTURE": ("TQDM", "IBAFormer", "ZeroShotCLIP"),
    "MODEL.TQDM.QUERIES": ("text", "random"),
    "MODEL.TQDM.HEAD": ("mask", "light", "none"),
    "MODEL.ENCODER.ADAPTERS.START": ("zero", "minor"),
    "MODEL.LOSS.MATCHING": ("fixed", "bipartite"),
    "MODEL.IBAFORMER.VARIANT": tuple(MIT_VARIANTS),
    "MODEL.IBAFORMER.ATTENTION": ("eiba", "miba", "self"),
    "DATASETS.MAPILLARY_MAPPING": ("robustnet", "rein"),
    "INPUT.FORMAT": ("RGB",),
    "INPUT.MIN_SIZE_TEST": (0,),
    "INPUT.CROP.ENABLED": (True,),
    "INPUT.CROP.TYPE": ("absolute",),
    "INPUT.RANDOM_FLIP": ("horizontal", "none"),
}
_RANGES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "above 0": (
        lambda value: 0 < value < math.inf,
        """MODEL.ENCODER.SCALE MODEL.ENCODER.IMAGE_SIZE MODEL.TQDM.TEMPERATURE MODEL.TQDM.HEADS
        MODEL.LOSS.POINTS MODEL.LOSS.NO_OBJECT_WEIGHT DATALOADER.RARE_CLASS.TEMPERATURE
        SOLVER.IMS_PER_BATCH SOLVER.MAX_ITER SOLVER.BASE_LR SOLVER.ACCUMULATION_STEPS
        SOLVER.CHECKPOINT_PERIOD SOLVER.CHECKPOINTS_KEPT TEST.WINDOW TEST.STRIDE
        MODEL.ENCODER.ADAPTERS.RANK""",
    ),
    "at least 0": (
        lambda value: 0 <= value < math.inf,
        """MODEL.TEXT.PROMPT_LENGTH DATALOADER.NUM_WORKERS DATALOADER.RARE_CLASS.MIN_PIXELS
        SOLVER.BACKBONE_MULTIPLIER SOLVER.WEIGHT_DECAY SOLVER.WARMUP_ITERS SOLVER.MIN_LR
        TEST.CROSS_SAMPLE_BATCH TEST.EVAL_PERIOD MODEL.ENCODER.ADAPTERS.BLOCKS""",
    ),
    "from 0 to 1": (lambda value: 0 <= value <= 1, "INPUT.RICA_PROBABILITY"),
    "at least 0 and below 1": (lambda value: 0 <= value < 1, "SOLVER.EMA_DECAY"),
    "two numbers above 0": (
        lambda value: len(value) == 2 and min(value) > 0,
        "INPUT.CROP.SIZE INPUT.SCALE_RANGE TEST.SIZE",
    ),
    "numbers above 0": (lambda value: min(value, default=0) > 0, "TEST.AUG.SCALES"),
    "stages from 1 to 4": (lambda value: set(value) <= {1, 2, 3, 4}, "MODEL.IBAFORMER.STAGES"),
}
# Detectron2's keys that are read here. Its others have no effect, so changing one is a mistake.
_STOCK_KEYS_READ = """SEED OUTPUT_DIR VERSION CUDNN_BENCHMARK MODEL.DEVICE MODEL.WEIGHTS
    MODEL.PIXEL_MEAN MODEL.PIXEL_STD INPUT.CROP.SIZE DATASETS.TRAIN
    DATASETS.TEST DATALOADER.NUM_WORKERS SOLVER.IMS_PER_BATCH SOLVER.MAX_ITER SOLVER.BASE_LR
    SOLVER.WARMUP_ITERS SOLVER.WARMUP_FACTOR SOLVER.WEIGHT_DECAY SOLVER.WEIGHT_DECAY_NORM
    SOLVER.AMP.ENABLED SOLVER.CHECKPOINT_PERIOD TEST.EVAL_PERIOD TEST.AUG.ENABLED
    TEST.AUG.FLIP""".split()  # noqa: SIM905


def check_config(cfg: CfgNode) -> None:
    def read(key: str) -> Any:
        return functools.reduce(getattr, key.split("."), cfg)

    for key, choices in _CHOICES.items():
        if read(key) not in choices:
            raise UserError(f"{key} must be {' or '.join(map(str, choices))}, not {read(key)!r}.")
    for wanted, (holds, keys) in _RANGES.items():
        for key in keys.split():
            if not holds(read(key)):
                raise UserError(f"{key} must be {wanted}, not {read(key)}.")
    if cfg.TEST.STRIDE > cfg.TEST.WINDOW:
        raise UserError(
            f"TEST.STRIDE ({cfg.TEST.STRIDE}) is larger than TEST.WINDOW ({cfg.TEST.WINDOW}), "
            "so some pixels would be in no window."
        )
    if cfg.MODEL.ENCODER.ADAPTERS.BLOCKS and not cfg.MODEL.ENCODER.FROZEN:
        raise UserError("Adapters are for a frozen encoder: set MODEL.ENCODER.FROZEN to True.")
    if cfg.MODEL.TQDM.WIDTH % math.lcm(8, cfg.MODEL.TQDM.HEADS):
        raise UserError("MODEL.TQDM.WIDTH must be a multiple of 8 and of MODEL.TQDM.HEADS.")


def refuse_unread_keys(cfg: CfgNode) -> None:
    """For our own trainer. A user's Detectron2 script may well read these keys."""
    values = dict(_leaves(plain(cfg)))
    for key, default in _leaves(plain(get_cfg())):
        if values[key] != default and key not in _STOCK_KEYS_READ and key not in _CHOICES:
            raise UserError(f"{key} is a Detectron2 setting that has no effect in tqdm-seg.")


def _leaves(node: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
