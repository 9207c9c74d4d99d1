"""Choosing a device and a number format, and setting the process up for them."""

import contextlib
import ctypes
import functools
import platform
from collections.abc import Iterator

import torch

from .errors import UserError, first_line

FLOAT_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from <malloc.h>


def choose_device(name: str | torch.device | None) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.empty(0, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise UserError(f"The device {name!r} is not available: {first_line(error)}") from error
    if device.type == "cpu":
        _reuse_freed_memory()
    return device


def fast_precision(device: torch.device) -> str:
    """The fastest floating-point format that this device has hardware for."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    has_bf16 = torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()
    return "bf16" if device.type == "cpu" and has_bf16 else "fp32"


def has_int8(device: torch.device) -> bool:
    return device.type == "cpu" and HAS_ONEDNN and torch.cpu._is_avx2_supported()


def choose_precision(name: str, device: torch.device) -> str:
    if name == "auto":
        return fast_precision(device)
    if name not in (*FLOAT_TYPES, "int8"):
        raise UserError(
            f"The precision must be auto, {', '.join(FLOAT_TYPES)}, int8, not {name!r}."
        )
    if name == "int8" and not has_int8(device):
        raise UserError("The precision int8 runs only on an x86 CPU with AVX2.")
    return name


def float_type(device: torch.device, precision: str) -> torch.dtype:
    """With int8, this is what the layers between the int8 products use."""
    return FLOAT_TYPES[fast_precision(device) if precision == "int8" else precision]


def autocast(device: torch.device, precision: str) -> torch.autocast:
    dtype = float_type(device, precision)
    if dtype == torch.float32:
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype)


@contextlib.contextmanager
def exact_convolutions() -> Iterator[None]:
    """By default, cuDNN rounds the inputs of an fp32 convolution to TF32, which has 11 bits."""
    settings = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    previous, settings.fp32_precision = settings.fp32_precision, "ieee"
    try:
        yield
    finally:
        settings.fp32_precision = previous


def keep_freed_memory() -> None:
    """For training on a CPU, where each step needs again all that the last one freed."""
    _tune_glibc({_M_TRIM_THRESHOLD: -1})


@functools.cache
def _reuse_freed_memory() -> None:
    """Stops glibc from returning each large tensor to the kernel, to fault it in again later."""
    largest_allowed = 32 * 2**20
    _tune_glibc({_M_MMAP_THRESHOLD: largest_allowed, _M_TRIM_THRESHOLD: 512 * 2**20})


def _tune_glibc(settings: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in settings.items():
            ctypes.CDLL(None).mallopt(parameter, value)
