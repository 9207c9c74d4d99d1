"""Shrunken models and small files that many tests share."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from tqdm_seg.checkpoints.build import build_network
from tqdm_seg.classes import STREET_CLASSES
from tqdm_seg.cli import main
from tqdm_seg.config import load_config
from tqdm_seg.engine.trainer import Trainer

ROOT = Path(__file__).parents[1]
_TINY_TOWER = {"WEIGHTS": "", "WIDTH": 32, "DEPTH": 2, "HEADS": 2, "IMAGE_SIZE": 64}
TINY = {
    **{f"MODEL.ENCODER.{key}": value for key, value in _TINY_TOWER.items()},
    **{f"MODEL.ZERO_SHOT.GUIDE.{key}": value for key, value in _TINY_TOWER.items()},
    "MODEL.TEXT.WEIGHTS": "", "MODEL.TEXT.WIDTH": 16, "MODEL.TEXT.DEPTH": 1, "MODEL.TEXT.HEADS": 2,
    "MODEL.TQDM.WIDTH": 32, "MODEL.TQDM.HEADS": 4, "MODEL.TQDM.FFN_WIDTH": 32,
    "MODEL.TQDM.PIXEL_LAYERS": 1, "MODEL.TQDM.DECODER_LAYERS": 3, "MODEL.LOSS.POINTS": 128,
    "MODEL.IBAFORMER.VARIANT": "b0", "MODEL.IBAFORMER.WEIGHTS": "", "MODEL.DEVICE": "cpu",
    "INPUT.CROP.SIZE": [64, 64], "DATALOADER.RARE_CLASS.MIN_PIXELS": 20,
    "SOLVER.IMS_PER_BATCH": 2, "SOLVER.MAX_ITER": 2, "SOLVER.WARMUP_ITERS": 1,
    "SOLVER.AMP.ENABLED": False, "TEST.PRECISION": "fp32", "TEST.WINDOW": 128, "TEST.STRIDE": 96,
}  # fmt: skip
FAMILIES = [
    "tqdm/clip_b_gta5",
    "tqdm/eva02_l_gta5",
    "ablations/encoder_only_random",
    "ibaformer/eiba_gta5",
    "zero_shot",
    "plus/dinov2_l_gta5",
]


def tiny_options(**settings):
    """Command-line pairs. In keyword names, two underscores stand for a dot."""
    pairs = TINY | {key.replace("__", "."): value for key, value in settings.items()}
    return [str(item) for pair in pairs.items() for item in pair]


def tiny_config(name, **settings):
    cfg = load_config(name, tiny_options(**settings))
    if name == "demo" and "DATASETS__TEST" not in settings:
        cfg.DATASETS.TEST = ("generated_fog",)
    return cfg


def tiny_network(name, **settings):
    cfg = tiny_config(name, **settings)
    cfg.MODEL.CLASS_NAMES = cfg.MODEL.CLASS_NAMES or list(STREET_CLASSES)
    torch.manual_seed(0)
    return cfg, build_network(cfg, pretrained=True)


def random_batch(classes=19, size=(2, 64, 64)):
    generator = torch.Generator().manual_seed(1)
    images = 255 * torch.rand(size[0], 3, *size[1:], generator=generator)
    tiles = torch.randint(classes, (size[0], 4, 4), generator=generator)
    tiles[:, 0, 0] = 255
    return images, tiles.repeat_interleave(size[1] // 4, 1).repeat_interleave(size[2] // 4, 2)


def save(path, array, palette=False, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(np.asarray(array))
    if palette:
        image.putpalette([(37 * value) % 256 for value in range(768)])
    image.save(path, **options)
    return path


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def at_step(monkeypatch, iteration, action):
    step = Trainer.step

    def wrapped(trainer, batch, current):
        if current == iteration:
            action(trainer)
        return step(trainer, batch, current)

    monkeypatch.setattr(Trainer, "step", wrapped)


def run(*arguments):
    return main([str(argument) for argument in arguments])
