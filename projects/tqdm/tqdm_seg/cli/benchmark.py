"""`tqdm-seg benchmark`."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import torch

from ..benchmark.loader import time_loader
from ..benchmark.model import time_case, write_inputs, yardstick
from ..benchmark.op import print_comparisons, time_op
from ..benchmark.segformer import time_segformer
from ..config import check_config, load_config
from ..files import write_text
from ..runtime import choose_device, has_int8

# name: (work, precision, repeats)
MODEL_CASES = {
    "window-fp32": ("window", "fp32", 9),
    "window": ("window", "auto", 9),
    "window-int8": ("window", "int8", 9),
    "frame": ("frame", "auto", 3),
    "command": ("command", "auto", 1),
    "step": ("step", "auto", 3),
}
CASES = ["op", "loader", *MODEL_CASES]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config-file", default="tqdm/clip_b_gta5.yaml")
    add("--only", nargs="+", choices=[*CASES, "segformer"])
    add("--frame-size", nargs=2, type=int, default=[2048, 1024], metavar=("WIDTH", "HEIGHT"))
    add("--repeats", type=int, help="default: 1 to 15, by the length of the case")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    add("--opts", nargs="+", default=[], metavar="KEY VALUE", help="settings to override")


def run(args: argparse.Namespace) -> int:
    cfg = load_config(args.config_file, args.opts)
    check_config(cfg)
    runs_int8 = cfg.MODEL.DEVICE == "cpu" and has_int8(torch.device("cpu"))
    chosen = args.only or [case for case in CASES if case != "window-int8" or runs_int8]
    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if cases := [case for case in MODEL_CASES if case in chosen]:
            write_inputs(cfg, folder, tuple(args.frame_size))
            stick = yardstick()
            stick()
        for case in cases:
            work, precision, repeats = MODEL_CASES[case]
            results[case] = time_case(work, precision, cfg, folder, stick, args.repeats or repeats)
            _print_case(case, results[case])
        # After the yardstick, which is defined with the stock allocator settings.
        device = choose_device(cfg.MODEL.DEVICE)
        comparisons: dict[str, dict[str, float]] = {}
        if "op" in chosen:
            comparisons |= time_op(device, batch=1, repeats=args.repeats or 15)
        if "loader" in chosen:
            comparisons |= time_loader(folder, args.repeats or 3)
        if "segformer" in chosen:
            comparisons |= time_segformer(device, repeats=args.repeats or 5)
        print_comparisons(comparisons)
    if args.json:
        write_text(args.json, json.dumps(results | comparisons, indent=1))
    return 0


def _print_case(case: str, result: dict[str, Any]) -> None:
    line = "{seconds:.2f} s = {yardsticks:.2f} yardsticks of {yardstick_seconds:.2f} s"
    line += ", peak {peak_gib:.2f} GiB" if "peak_gib" in result else ""
    print(f"{case}: {line.format(**result)}", flush=True)
    if "stages" in result:
        print("   ", ", ".join(f"{name} {share:.0%}" for name, share in result["stages"].items()))
