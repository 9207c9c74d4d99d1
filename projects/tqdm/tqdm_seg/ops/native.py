"""Calls into the kernel libraries that setup.py builds. See csrc/sampling.h for their interface."""

import ctypes
import functools
import importlib.util
import logging
from collections.abc import Sequence

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

MAX_LEVELS = 8
VALUE_TYPES = {torch.float32: 0, torch.float64: 1, torch.float16: 2, torch.bfloat16: 3}
_SIZES = ("batch", "cells", "queries", "heads", "channels", "levels", "points")
_TENSORS = (
    "value", "locations", "weights", "output",
    "grad_output", "grad_value", "grad_locations", "grad_weights",
)  # fmt: skip


class Problem(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in _SIZES),
        *((name, ctypes.c_int32 * MAX_LEVELS) for name in ("heights", "widths", "starts")),
        *((name, ctypes.c_void_p) for name in _TENSORS),
        ("value_type", ctypes.c_int32),
    )


def describe(shapes: Sequence[int], **tensors: Tensor) -> Problem:
    """`shapes` is h0, w0, h1, w1, ...; the tensors are contiguous and outlive the call."""
    batch, cells, heads, channels = tensors["value"].shape
    _, queries, _, levels, points = tensors["weights"].shape
    problem = Problem(batch, cells, queries, heads, channels, levels, points)
    start = 0
    for level, (height, width) in enumerate(zip(shapes[::2], shapes[1::2], strict=True)):
        problem.heights[level], problem.widths[level], problem.starts[level] = height, width, start
        start += height * width
    for name, tensor in tensors.items():
        setattr(problem, name, tensor.data_ptr())
    problem.value_type = VALUE_TYPES[tensors["value"].dtype]
    return problem


@functools.cache
def library(device_type: str) -> ctypes.CDLL | None:
    spec = importlib.util.find_spec(f"{__package__}._kernels_{device_type}")
    reason = "it was not built"
    if spec is not None:
        try:
            kernels = ctypes.CDLL(spec.origin)
        except OSError as error:
            reason = str(error)
        else:
            kernels.deform_forward.restype = kernels.deform_backward.restype = ctypes.c_char_p
            return kernels
    logger.warning(
        "No native deformable attention on %s (%s), so the slower PyTorch reference runs. "
        "For the CPU or CUDA, install tqdm-seg again with a C++ compiler or nvcc on the PATH.",
        device_type,
        reason,
    )
    return None


def run(function: str, shapes: Sequence[int], **tensors: Tensor) -> None:
    device = tensors["value"].device
    kernel = getattr(library(device.type), function)
    problem = ctypes.byref(describe(shapes, **tensors))
    if device.type == "cuda":
        with torch.cuda.device(device):
            error = kernel(problem, ctypes.c_void_p(torch.cuda.current_stream().cuda_stream))
    else:
        error = kernel(problem, torch.get_num_threads())
    if error:
        raise RuntimeError(f"{function} failed: {error.decode()}")
