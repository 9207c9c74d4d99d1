"""Reading weight files safely, and loading them into modules strictly."""

import pickle
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from ..errors import UserError, first_line, some

State = dict[str, Tensor]
Renames = Sequence[tuple[str, str]]


def read_file(path: Path) -> dict[str, Any]:
    """The dictionary in a safetensors or PyTorch file, mapped into memory. It runs no code."""
    if not path.is_file():
        raise UserError(f"{path} does not exist.")
    try:
        if path.suffix == ".safetensors":
            contents = safetensors.torch.load_file(path)
        else:
            contents = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except Exception as error:  # a damaged file can fail in any way
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            cause = "it holds Python objects besides tensors, and loading those could run code"
        elif isinstance(error, PermissionError):
            cause = first_line(error)
        else:
            cause = "it is truncated, damaged or not a weights file"
        raise UserError(f"Cannot read {path}: {cause}.") from error
    if not isinstance(contents, dict):
        raise UserError(f"{path} is not a weights file: it holds a {type(contents).__name__}.")
    return contents


def rename(state: Mapping[str, Tensor], renames: Renames) -> State:
    """Applies every (pattern, replacement) to every key, in order."""
    patterns = [(re.compile(pattern), replacement) for pattern, replacement in renames]
    renamed = {}
    for key, tensor in state.items():
        for pattern, replacement in patterns:
            key = pattern.sub(replacement, key)
        renamed[key] = tensor
    return renamed


def below(state: Mapping[str, Tensor], prefix: str) -> State:
    return {key.removeprefix(prefix): t for key, t in state.items() if key.startswith(prefix)}


def load_state(module: nn.Module, state: Mapping[str, Tensor], source: object) -> None:
    """Gives the module exactly these tensors, uncopied. It may be on the meta device."""
    wanted = module.state_dict()
    problems = {
        "missing": [key for key in wanted if key not in state],
        "unexpected": [key for key in state if key not in wanted],
        "of another shape": [
            f"{key} {tuple(state[key].shape)} instead of {tuple(wanted[key].shape)}"
            for key in wanted
            if key in state and state[key].shape != wanted[key].shape
        ],
    }
    found = [f"{len(keys)} {kind} ({some(keys, 2)})" for kind, keys in problems.items() if keys]
    if found:
        raise UserError(f"{source} does not fit this model. Tensors: {'; '.join(found)}.")
    module.load_state_dict({key: state[key].to(t.dtype) for key, t in wanted.items()}, assign=True)
    for child in module.modules():  # timm's computed buffers, such as the rotary bands
        computed = [name for name, buffer in child.named_buffers(recurse=False) if buffer.is_meta]
        for name in computed:
            setattr(child, name, torch.empty_like(getattr(child, name), device="cpu"))
        if computed:
            child.init_non_persistent_buffers()  # type: ignore[operator]
