"""`tqdm-seg demo`, with the flags of Detectron2's demo."""

import argparse
import json
import logging
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from ..classes import class_colours
from ..data.images import Bytes, read_image
from ..data.loader import prefetch
from ..errors import UserError
from ..files import atomic_write, write_text
from ..inference.segmenter import Prediction, Segmenter
from ..inference.video import Draw, open_video, segment_video
from .inputs import find_images, unique_names
from .model import add_model_arguments, load_segmenter

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--input", nargs="+", metavar="PATH", help="images, folders or globs")
    source.add_argument("--video-input", type=Path, metavar="VIDEO")
    source.add_argument("--webcam", action="store_true", help="record until Ctrl-C")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--visualizer",
        action="store_true",
        help="draw with Detectron2's Visualizer, which names each region but is slower",
    )


def run(args: argparse.Namespace) -> int:
    _refuse_foreign_files(args.output)
    draw = _draw_with_visualizer if args.visualizer else Prediction.overlay
    if args.input:
        paths, failures = find_images(args.input, skip=args.output)
        for failure in failures:
            logger.error(f"Skipped: {failure}")
        segmenter = _prepare(args)
        skipped = len(failures) + _segment_images(segmenter, paths, args.output, draw)
        if skipped:
            raise UserError(f"{skipped} input(s) were skipped; the others are in {args.output}.")
    else:
        with open_video(args.video_input) as video:
            name = args.video_input.stem if args.video_input else "webcam"
            segment_video(_prepare(args), video, args.output, name, draw)
    logger.info(f"Wrote labels and overlays in {args.output}")
    return 0


def _refuse_foreign_files(output: Path) -> None:
    """A data set's own labels/ folder has exactly the file names that the results would get."""
    legends = list(output.glob("classes.json"))
    taken = [*legends, *output.glob("labels/*"), *output.glob("overlays/*")]
    if taken and not any(b'"zero_shot"' in legend.read_bytes() for legend in legends):
        raise UserError(f"{taken[0]} is not a result of this tool. Choose another --output.")


def _draw_with_visualizer(prediction: Prediction) -> Bytes:
    from detectron2.data import Metadata  # only here: they add a second to the start-up
    from detectron2.utils.visualizer import Visualizer

    names = prediction.class_names
    metadata = Metadata(stuff_classes=names, stuff_colors=class_colours(names))
    return Visualizer(prediction.image, metadata).draw_sem_seg(prediction.labels).get_image()


def _prepare(args: argparse.Namespace) -> Segmenter:
    segmenter = load_segmenter(args)
    legend = {"classes": segmenter.class_names, "zero_shot": segmenter.is_zero_shot}
    write_text(args.output / "classes.json", json.dumps(legend, indent=1))
    return segmenter


def _segment_images(segmenter: Segmenter, paths: list[Path], output: Path, draw: Draw) -> int:
    """Reads and writes on other threads while the network runs. Returns the number skipped."""

    def read(path: Path) -> Bytes | UserError:
        try:
            return read_image(path)
        except UserError as error:
            return error

    skipped = 0
    writing: Future[None] | None = None
    images = tqdm(prefetch(read, paths, workers=1, ahead=1), total=len(paths), unit="image")
    with ThreadPoolExecutor(1) as writer:
        for image, name in zip(images, unique_names(paths), strict=True):
            if isinstance(image, UserError):
                logger.error(f"Skipped: {image}")
                skipped += 1
                continue
            prediction = segmenter(image)
            if writing is not None:
                writing.result()
            writing = writer.submit(_write, prediction, output, name, draw)
        if writing is not None:
            writing.result()
    return skipped


def _write(prediction: Prediction, output: Path, name: str, draw: Draw) -> None:
    with atomic_write(output / "labels" / f"{name}.png") as file:
        Image.fromarray(prediction.labels).save(file, "PNG", compress_level=1)
    with atomic_write(output / "overlays" / f"{name}.jpg") as file:
        Image.fromarray(draw(prediction)).save(file, "JPEG", quality=92)
