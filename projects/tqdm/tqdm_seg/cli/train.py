"""`tqdm-seg train`, with the flags of Detectron2's train_net.py."""

import argparse
import logging
from functools import partial
from pathlib import Path

from detectron2.utils import comm

from ..config import CfgNode, check_config, load_config, refuse_unread_keys
from ..engine.distributed import launch
from ..engine.run import evaluate, train
from ..runtime import choose_device
from . import log_to, reporting_errors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config-file", required=True, help="a YAML file, or a shipped one: tqdm/clip_b_gta5")
    add("--eval-only", action="store_true", help="score MODEL.WEIGHTS, or the run in OUTPUT_DIR")
    add("--resume", action="store_true", help="continue from the newest checkpoint in OUTPUT_DIR")
    add("--num-gpus", type=int, default=1, help="processes on this machine; CPUs work too")
    add("--num-machines", type=int, default=1)
    add("--machine-rank", type=int, default=0)
    add("--dist-url", default="auto", help="tcp://FIRST_MACHINE:PORT, for several machines")
    add("opts", nargs="*", metavar="KEY VALUE", help="settings that override the config")


def run(args: argparse.Namespace) -> int:
    cfg = load_config(args.config_file, args.opts)
    check_config(cfg)
    refuse_unread_keys(cfg)
    return launch(
        partial(reporting_errors, partial(_job, cfg, args.eval_only, args.resume)),
        use_cuda=choose_device(cfg.MODEL.DEVICE).type == "cuda",
        processes=args.num_gpus,
        machines=args.num_machines,
        machine_rank=args.machine_rank,
        url=args.dist_url,
    )


def _job(cfg: CfgNode, eval_only: bool, resume: bool) -> int:
    if comm.is_main_process():
        Path(cfg.OUTPUT_DIR).mkdir(parents=True, exist_ok=True)
        log_to(logging.FileHandler(Path(cfg.OUTPUT_DIR, "log.txt"), encoding="utf-8", delay=True))
    else:
        logging.disable(logging.WARNING)
    if eval_only:
        evaluate(cfg)
    else:
        train(cfg, resume=resume)
    return 0
