"""Finding a file in a folder or a Hugging Face repository."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import UserError, first_line

_FILE_SUFFIXES = (".pth", ".pt", ".bin", ".pkl", ".safetensors")


def locate(source: str | Path, names: Sequence[str], *, revision: str | None = None) -> Path:
    """`source` if it is a file; otherwise the first of `names` in that folder or repository."""
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if path.is_dir():
        for name in names:
            if (path / name).is_file():
                return path / name
        raise UserError(f"{path} holds no {' or '.join(names)}.")
    is_repository = isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source)
    if not is_repository or path.suffix in _FILE_SUFFIXES:
        raise UserError(f"{path} does not exist.")
    return _download(str(source), names, revision)


def _download(repository: str, names: Sequence[str], revision: str | None) -> Path:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    for name in names:  # a cached file needs no network
        if isinstance(cached := try_to_load_from_cache(repository, name, revision=revision), str):
            return Path(cached)
    for name in names:
        try:
            return Path(hf_hub_download(repository, name, revision=revision))
        except Exception as error:  # the HTTP client's errors share no base class with the hub's
            lacks_file = isinstance(error, errors.EntryNotFoundError) and not isinstance(
                error, errors.LocalEntryNotFoundError
            )
            if not lacks_file:
                raise UserError(
                    f"{repository} is not a local path, and it cannot be downloaded from Hugging "
                    f"Face: {first_line(error.__cause__ or error)}"
                ) from error
    raise UserError(f"The Hugging Face repository {repository} holds no {' or '.join(names)}.")
