"""A window, a frame and a training step in yardsticks, each in a process of its own.

The yardstick runs in this process, between the repeats, so both see the same machine.
"""

import multiprocessing
import re
import resource
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..checkpoints.build import build_network
from ..checkpoints.checkpoint import read_checkpoint, write_checkpoint
from ..classes import STREET_CLASSES
from ..config import CfgNode
from ..data.images import read_image
from ..inference.segmenter import Segmenter
from ..runtime import choose_device
from .loader import write_scene
from .timing import Job, seconds

STAGES = re.compile(r"encoder|context_decoder|head\.(pyramid|pixel_decoder|decoder)|fusion|guide")
_case: dict[str, Any] = {}  # the worker process's job and network


def yardstick() -> Job:
    """One fp32 pass of open_clip's stock ViT-B/16 image tower at 512x512, on the CPU."""
    from open_clip import create_model

    tower = create_model("ViT-B-16-quickgelu", force_image_size=512).visual.eval()
    image = torch.randn(1, 3, 512, 512)
    return torch.no_grad()(lambda: tower(image))


def write_inputs(cfg: CfgNode, folder: Path, frame_size: tuple[int, int]) -> None:
    """A frame and a checkpoint. Its weights are random, unless the config names some."""
    write_scene(folder / "frame.png", frame_size)
    cfg = cfg.clone()
    if cfg.MODEL.WEIGHTS:
        (folder / "model.pth").symlink_to(read_checkpoint(cfg.MODEL.WEIGHTS).path.resolve())
    else:
        cfg.MODEL.CLASS_NAMES = cfg.MODEL.CLASS_NAMES or list(STREET_CLASSES)
        write_checkpoint(
            folder / "model.pth", cfg, build_network(cfg, pretrained=False).state_dict(), {}
        )


def _prepare(work: str, precision: str, cfg: CfgNode, folder: Path) -> None:
    if work == "step":
        _case["job"] = _training_step(cfg)
        _case["job"]()
    elif work == "command":
        flags = ["--weights", folder / "model.pth", "--input", folder / "frame.png"]
        command = [sys.executable, "-m", "tqdm_seg", "demo", *flags, "--output", folder / "out"]
        _case["job"] = lambda: subprocess.run(
            list(map(str, command)), check=True, capture_output=True
        )
    else:
        segmenter = Segmenter.from_pretrained(
            folder / "model.pth", device=cfg.MODEL.DEVICE, precision=precision
        )
        side = segmenter.protocol.window
        window = read_image(folder / "frame.png")[:side, :side]
        _case["network"] = segmenter.predictor.network
        _case["job"] = lambda: segmenter(window if work == "window" else folder / "frame.png")
        segmenter(window)


def _training_step(cfg: CfgNode) -> Job:
    from ..engine.meta_arch import MetaArchitecture  # only here: inference does without them
    from ..engine.trainer import Trainer

    cfg = cfg.clone()
    cfg.MODEL.CLASS_NAMES = cfg.MODEL.CLASS_NAMES or list(STREET_CLASSES)
    device = choose_device(cfg.MODEL.DEVICE)
    trainer = Trainer(cfg, MetaArchitecture(cfg, build_network(cfg, pretrained=False)).to(device))
    height, width = cfg.INPUT.CROP.SIZE
    present = min(13, len(cfg.MODEL.CLASS_NAMES))  # as in a typical street crop
    sample = {
        "file_name": "frame.png",
        "image": torch.randint(256, (3, height, width), dtype=torch.uint8),
        "sem_seg": (torch.arange(height) * present // height)[:, None].expand(-1, width),
    }
    _case["network"] = trainer.network
    return lambda: trainer.step([sample, sample], 0)


def _time_once() -> float:
    return seconds(_case["job"])


def _peak_gib() -> float:
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 2**30
    # On Linux ru_maxrss starts at the parent's value, which is not this process's own.
    status = Path("/proc/self/status")
    if status.exists() and (peak := re.search(r"VmHWM:\s*(\d+)", status.read_text())):
        return int(peak[1]) / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**30


def _stage_shares() -> dict[str, float]:
    """Each stage's forward pass, as a share of the whole job."""
    spent: dict[str, float] = defaultdict(float)

    def timed(name: str, module: nn.Module) -> None:
        forward = module.forward

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            outputs = []
            spent[name] += seconds(lambda: outputs.append(forward(*args, **kwargs)))
            return outputs[0]

        module.forward = wrapper

    for name, module in _case["network"].named_modules():
        if STAGES.fullmatch(name):
            timed(name.removeprefix("head."), module)
    total = _time_once()
    shares = {name: part / total for name, part in spent.items()}
    return shares | {"rest": 1 - sum(shares.values())}


def time_case(
    work: str, precision: str, cfg: CfgNode, folder: Path, stick: Job, repeats: int
) -> dict[str, Any]:
    def rested(job: Job) -> Any:
        time.sleep(0.25)  # the other process's OpenMP threads spin for a while before they sleep
        return job()

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        worker.submit(_prepare, work, precision, cfg, folder).result()
        sticks, times = [rested(lambda: seconds(stick))], []
        for _ in range(repeats):
            times.append(rested(lambda: worker.submit(_time_once).result()))
            sticks += [
                rested(lambda: seconds(stick)) for _ in range(1 + (times[-1] > 4 * sticks[0]))
            ]
        result: dict[str, Any] = {
            "seconds": statistics.median(times),
            "yardstick_seconds": statistics.median(sticks),
            "yardsticks": statistics.median(times) / statistics.median(sticks),
        }
        if work != "command":
            result["peak_gib"] = worker.submit(_peak_gib).result()
        if work in ("window", "step"):
            result["stages"] = worker.submit(_stage_shares).result()
        return result
