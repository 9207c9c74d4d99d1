"""The `tqdm-seg` command. The scripts in tools/ call the same code."""

import argparse
import logging
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from .. import __version__
from ..errors import UserError

COMMANDS = {
    "train": "train a model, or score one on every target",
    "demo": "segment photos, a video or a webcam",
    "check-data": "check a data set and count its classes",
    "analyze": "draw the paper's analyses",
    "export": "write ONNX and torch.export files",
    "benchmark": "time the op, inference, training and the loader",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Each command's module has `add_arguments(parser)` and `run(args)`, which returns a status."""
    # Huge pages make large tensors cheaper to allocate. Torch reads this once, so it comes first.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser("tqdm-seg", description="Domain-generalized segmentation.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if name in arguments[:1]:  # only the chosen command pays for its imports
            module = import_module(f".{name.replace('-', '_')}", __name__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(arguments)
    return reporting_errors(lambda: args.run(args))


def reporting_errors(job: Callable[[], int]) -> int:
    log_to(logging.StreamHandler())
    try:
        return job()
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        print(f"error: {error.name} is not installed; see docs/install.md.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def log_to(handler: logging.Handler) -> None:
    """Sends our log and Detectron2's to `handler`, in place of an earlier one of its type."""
    handler.setFormatter(logging.Formatter("[%(asctime)s] %(message)s", "%H:%M:%S"))
    # Detectron2's loop logs the traceback of every error, which the user's own do not need.
    handler.addFilter(lambda r: not (r.exc_info and isinstance(r.exc_info[1], UserError | OSError)))
    for name in ("tqdm_seg", "detectron2"):
        logger = logging.getLogger(name)
        logger.setLevel(logging.INFO)
        for earlier in [h for h in logger.handlers if type(h) is type(handler)]:
            logger.removeHandler(earlier)
            earlier.close()
        logger.addHandler(handler)
