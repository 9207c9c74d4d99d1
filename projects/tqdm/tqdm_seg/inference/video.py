"""Segmenting a video or a webcam, one frame at a time."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from ..data.images import Bytes
from ..errors import UserError
from .segmenter import Prediction, Segmenter

Draw = Callable[[Prediction], Bytes]


@dataclass
class Video:
    path: Path | None  # None for the webcam
    frames: Iterator[Bytes]  # RGB
    rate: float
    length: int | None  # as the file states it


@contextmanager
def open_video(path: Path | None) -> Iterator[Video]:
    if path is not None and not path.is_file():
        raise UserError(f"{path} does not exist.")
    capture = cv2.VideoCapture(0) if path is None else cv2.VideoCapture(str(path.resolve()))

    def frames() -> Iterator[Bytes]:
        while (frame := capture.read()[1]) is not None:
            yield np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))

    try:
        first = next(frames(), None)
        if first is None:
            raise UserError(f"No video can be read from {path or 'the webcam'}.")
        rate, length = capture.get(cv2.CAP_PROP_FPS), int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        everything = itertools.chain([first], frames())
        yield Video(path, everything, rate if rate > 0 else 30, length if length > 0 else None)
    finally:
        capture.release()


def segment_video(segmenter: Segmenter, video: Video, output: Path, name: str, draw: Draw) -> None:
    """Writes overlays/<name>.mp4 and labels/<name>/<frame>.png. Ctrl-C keeps what is done."""
    target, labels = output / "overlays" / f"{name}.mp4", output / "labels" / name
    if target.exists() and (video.path is None or target.samefile(video.path)):
        raise UserError(f"The result would overwrite {target}. Choose another --output.")
    for folder in (target.parent, labels):
        folder.mkdir(parents=True, exist_ok=True)
    writer, done = cv2.VideoWriter(), 0
    try:
        for frame in tqdm(video.frames, total=video.length, unit="frame"):
            prediction = segmenter(frame)
            # The codec needs even sides, and OpenCV would drop a row or column to get them.
            padding = (0, len(frame) % 2), (0, frame.shape[1] % 2), (0, 0)
            picture = np.pad(draw(prediction), padding, mode="edge")
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), picture.shape[1::-1]
            if not done and not writer.open(str(target.resolve()), codec, video.rate, size):
                raise UserError(f"Cannot write {target}.")
            writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
            Image.fromarray(prediction.labels).save(labels / f"{done:06d}.png", compress_level=1)
            done += 1
    except KeyboardInterrupt:
        if video.path is not None:
            raise
    finally:
        writer.release()
    # Some containers only estimate their length, so a small difference means nothing.
    if video.length is not None and done < 0.9 * video.length - 1:
        raise UserError(
            f"{video.path} states {video.length} frames, but only {done} could be read; "
            f"it may be cut short. Those are in {output}."
        )
