"""From the paths and patterns on a command line to image files and their output names."""

import glob
import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..data.images import is_image_file, list_images
from ..errors import UserError


def find_images(patterns: Sequence[str], skip: Path) -> tuple[list[Path], list[str]]:
    """The files, each once, and a message for each pattern that gives none.

    Folders and globs pass over the results of an earlier run in the output folder, `skip`.
    """
    results = [(skip / name).resolve() for name in ("labels", "overlays")]
    found: dict[Path, Path] = {}
    failures = []
    for pattern in patterns:
        path = Path(pattern).expanduser()
        files = [path] if path.is_file() else _expand(path)
        inside = [f for f in files if any(f.resolve().is_relative_to(r) for r in results)]
        if inside and path.is_file():
            raise UserError(f"The results would overwrite {inside[0]}. Choose another --output.")
        files = sorted(set(files) - set(inside), key=str)
        if not files:
            failures.append(f"{pattern} {'holds no image' if path.is_dir() else 'does not exist'}.")
        for file in files:
            found.setdefault(Path(os.path.abspath(file)), file)  # noqa: PTH100, links keep their name
    if not found:
        raise UserError(" ".join(failures))
    return list(found.values()), failures


def _expand(path: Path) -> list[Path]:
    matches = [path] if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    return [
        file
        for match in matches
        for file in (list_images(match) if match.is_dir() else [match])
        if is_image_file(file)
    ]


def unique_names(paths: Sequence[Path]) -> list[str]:
    """Each file's stem. Files that share one get their folder, extension or a number added."""

    def key(name: str) -> str:  # as a file system that ignores case compares names
        return unicodedata.normalize("NFC", name).casefold()

    stems = Counter(key(path.stem) for path in paths)
    taken = {stem for stem, count in stems.items() if count == 1}
    names = []
    for path in paths:
        name, copy = path.stem, 1
        if stems[key(name)] > 1:
            name = base = f"{path.absolute().parent.name}_{path.stem}_{path.suffix[1:]}"
            while key(name) in taken:
                copy += 1
                name = f"{base}_{copy}"
            taken.add(key(name))
        names.append(name)
    return names
