"""Pairs images with labels by name, and picks those that a list file names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from ..errors import UserError, some
from .dataset import Frame, Listing
from .images import IMAGE_SUFFIXES, list_images
from .labels import LabelEncoding


def frame_key(name: str) -> str:
    """A relative path without its extension, as typed on any system."""
    name = unicodedata.normalize("NFC", name).replace("\\", "/")
    path = PurePosixPath(name)
    return str(path.with_suffix("") if path.suffix.lower() in IMAGE_SUFFIXES else path)


def index_files(folder: Path, suffix: str, problems: list[str]) -> dict[str, Path]:
    """The files whose stem matches `.*<suffix>`, by frame name."""
    files: dict[str, Path] = {}
    pattern = re.compile(f"(.*){suffix}", re.DOTALL)
    for path in list_images(folder):
        if match := pattern.fullmatch(frame_key(path.relative_to(folder).as_posix())):
            if match[1] in files:
                problems.append(f"{files[match[1]]} and {path} have the same name.")
            files[match[1]] = path
    return files


def pair_folders(
    images: Path,
    labels: Path,
    encoding: LabelEncoding,
    *,
    image_suffix: str = "",
    label_suffix: str = "",
    choose: Callable[[Iterable[str], list[str]], list[str]] | None = None,
) -> Listing:
    """Suffixes are regular expressions. `choose(names, problems)` picks the frames to use."""
    problems: list[str] = []
    image_files = index_files(images, image_suffix, problems)
    label_files = index_files(labels, label_suffix, problems)
    if labels.is_relative_to(images):  # labels may lie beside or below the images
        taken = set(label_files.values())
        image_files = {name: path for name, path in image_files.items() if path not in taken}
    for folder, files in ((images, image_files), (labels, label_files)):
        if not files:
            state = "holds no matching image files" if folder.is_dir() else "does not exist"
            raise UserError(f"{folder} {state}.")
    names = sorted(image_files.keys() | label_files.keys())
    frames = []
    for name in choose(names, problems) if choose else names:
        if name not in label_files:
            problems.append(f"{image_files[name]} has no label in {labels}.")
        elif name not in image_files:
            problems.append(f"{label_files[name]} has no image in {images}.")
        else:
            frames.append(Frame(name, image_files[name], label_files[name], encoding))
    return Listing(frames, problems)


def read_list(path: Path) -> list[tuple[int, str]]:
    """The (line number, entry) pairs of a list file, without blank lines and comments."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise UserError(f"Cannot read the list file {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    entries = [(number, line.strip().strip('"')) for number, line in enumerate(lines, 1)]
    entries = [(number, text) for number, text in entries if text and not text.startswith("#")]
    if not entries:
        raise UserError(f"The list file {path} is empty.")
    return entries


def choose_listed(
    path: Path, names: Iterable[str], problems: list[str], *, image_suffix: str = ""
) -> list[str]:
    """An entry is an image's name or path, with or without its folders and its extension."""
    known = set(names)
    by_ending = defaultdict(list)
    for name in known:
        for ending in _endings(name):
            by_ending[ending].append(name)
    chosen: dict[str, int] = {}
    for number, entry in read_list(path):
        key = re.sub(f"{image_suffix}$", "", frame_key(entry))
        matches = [ending for ending in _endings(key) if ending in known][:1] or by_ending[key]
        where = f"{path}, line {number}: {entry!r}"
        if not matches:
            problems.append(f"{where} names no image. The file takes one image name per line.")
        elif len(matches) > 1:
            problems.append(f"{where} could be any of {some(sorted(matches))}.")
        elif chosen.setdefault(matches[0], number) != number:
            problems.append(f"{where} repeats line {chosen[matches[0]]}.")
    return sorted(chosen)


def _endings(name: str) -> list[str]:
    """a/b/c, b/c, c."""
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
