"""The one place where pictures become RGB arrays."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError
from PIL.PngImagePlugin import PngImageFile

from ..errors import UserError, first_line

Bytes = NDArray[Any]  # of uint8; OpenCV's annotations cannot say so
ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray

IMAGE_SUFFIXES = {
    ".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp",
}  # fmt: skip
MAX_PIXELS = 150_000_000

# Our own limit applies, and Pillow's warning starts below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def is_image_file(path: Path) -> bool:
    """False for strays such as `.DS_Store`, `Thumbs.db` and macOS's `._photo.jpg`."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def list_images(folder: Path) -> list[Path]:
    """The images at any depth, in a fixed order. Links are followed; hidden folders are not."""
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith((".", "@eaDir", "__MACOSX"))
            and os.path.realpath(Path(parent, name)) not in visited
        ]
        found += [path for name in names if is_image_file(path := Path(parent, name))]
    return sorted(found, key=str)


@contextmanager
def open_image(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    """An image whose pixels are not decoded yet. Any failure within names the file."""
    try:
        with Image.open(path) as image:
            _check_size(*image.size)
            yield image
    except Image.DecompressionBombError as error:
        raise UserError(f"Cannot read {path}: it has more than {MAX_PIXELS:,} pixels.") from error
    except UnidentifiedImageError as error:
        raise UserError(f"Cannot read {path}: it is not an image in a known format.") from error
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or first_line(error).rstrip(".")
        raise UserError(f"Cannot read {path}: {cause}.") from error


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise UserError(f"The image is {width}x{height}; it must have 1 to {MAX_PIXELS:,} pixels.")


def checked_shape(path: Path) -> tuple[int, int]:
    """The upright (height, width) of an image that is whole, found without a full decode."""
    with open_image(path) as image:
        width, height = image.size
        exif = Image.Exif()
        exif.load(image.info.get("exif", b""))
        if image.format == "PNG":
            image.verify()
        else:
            image.draft(None, (1, 1))
            image.load()
    on_its_side = exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return (width, height) if on_its_side else (height, width)


def read_image(source: ImageLike) -> Bytes:
    """(H, W, 3) RGB, upright as a photo viewer shows it."""
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if isinstance(source, Image.Image):
        _check_size(*source.size)
        return _from_pillow(ImageOps.exif_transpose(source))
    if not isinstance(source, str | os.PathLike):
        raise UserError(
            f"An image is a path, a PIL image or an array, not {type(source).__name__}."
        )
    with open_image(source) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return _from_pillow(image)


def read_top(path: Path, rows: int) -> Bytes:
    """As `read_image`, but only the first `rows` rows are sure to be filled in.

    A PNG is one stream from top to bottom, so decoding can stop where a crop ends.
    """
    with open_image(path) as image:
        if isinstance(image, PngImageFile) and not image.info.get("interlace"):
            extents = 0, 0, image.width, min(rows, image.height)
            image.tile = [tile._replace(extents=extents) for tile in image.tile]
            if image.getexif().get(ExifTags.Base.Orientation, 1) == 1:
                return _from_pillow(image)
    return read_image(path)


def _from_pillow(image: Image.Image) -> Bytes:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these to white
        values = np.asarray(image)
        is_16_bit = image.mode != "F" and values.min() >= 0 and values.max() < 2**16
        return _from_array(values.astype(np.uint16) if is_16_bit else values)
    if image.has_transparency_data:
        return _from_array(np.asarray(image.convert("RGBA")))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        inks = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if inks.profile.xcolor_space == "CMYK":
            screen = ImageCms.createProfile("sRGB")
            return np.asarray(ImageCms.profileToProfile(image, inks, screen, outputMode="RGB"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _from_array(array: np.ndarray) -> Bytes:
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4):
        raise UserError(f"An image array must be (H, W) or (H, W, 1, 3 or 4), not {array.shape}.")
    _check_size(array.shape[1], array.shape[0])
    if array.dtype == np.uint16:
        array = (array >> 8).astype(np.uint8)
    if array.dtype != np.uint8:
        raise UserError(
            f"The range of {array.dtype} pixels is ambiguous. Convert them to uint8 (0 to 255)."
        )
    if array.shape[2] == 4:  # a drawing's transparent background is white paper, not black
        array = np.where(array[..., 3:] == 0, np.uint8(255), array[..., :3])
    return array.repeat(3, axis=2) if array.shape[2] == 1 else np.ascontiguousarray(array)
