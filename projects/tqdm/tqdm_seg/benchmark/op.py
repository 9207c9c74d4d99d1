"""Deformable attention at the pixel decoder's shape, against its reference and installed rivals."""

import importlib.util
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..ops import ms_deform_attn, ms_deform_attn_reference
from .timing import median_seconds

SHAPES = [(16, 16), (32, 32), (64, 64)]
HEADS, CHANNELS, POINTS = 8, 32, 4
Op = Callable[[Tensor, Tensor, Tensor], Tensor]


def _inputs(device: torch.device, batch: int, dtype: torch.dtype) -> list[Tensor]:
    """Each of the 5,376 tokens samples a few cells around its own place, as in the model."""
    torch.manual_seed(0)
    axes = [[(torch.arange(side) + 0.5) / side for side in shape] for shape in SHAPES]
    centres = torch.cat([torch.cartesian_prod(*pair).flip(1) for pair in axes])
    layout = batch, len(centres), HEADS, len(SHAPES), POINTS
    offsets = 3 * torch.randn(*layout, 2) / torch.tensor(SHAPES).flip(1)[:, None]
    value = torch.randn(batch, len(centres), HEADS, CHANNELS).to(dtype)
    tensors = value, centres[:, None, None, None] + offsets, torch.rand(layout)
    return [tensor.to(device).requires_grad_() for tensor in tensors]


def _rivals(device: torch.device) -> dict[str, Op]:
    shapes = torch.tensor(SHAPES, device=device)
    starts = shapes.prod(1).cumsum(0) - shapes.prod(1)
    rivals: dict[str, Op] = {}
    if importlib.util.find_spec("torch_ms_deform_attn"):
        from torch_ms_deform_attn import ms_deform_attn as original

        rivals["torch-ms-deform-attn"] = lambda v, at, w: original(v, shapes, starts, at, w)
    if importlib.util.find_spec("deformops"):
        from deformops.registry import msda

        rivals["deformops"] = lambda v, at, w: msda(v, shapes, starts, at, w.flatten(-2)).flatten(2)
    return rivals


def time_op(
    device: torch.device, *, batch: int, repeats: int, dtype: torch.dtype = torch.float32
) -> dict[str, dict[str, float]]:
    """Seconds by pass and implementation, Python's dispatch included."""
    ops: dict[str, Op] = {
        "ours": lambda value, at, weights: ms_deform_attn(value, SHAPES, at, weights),
        "grid_sample": lambda value, at, weights: ms_deform_attn_reference(
            value, SHAPES, at, weights
        ),
        **(_rivals(device) if dtype == torch.float32 else {}),  # they refuse mixed types
    }
    inputs = _inputs(device, batch, dtype)
    gradient = torch.randn_like(ops["ours"](*inputs))

    def both(op: Op) -> object:
        return torch.autograd.grad(op(*inputs), inputs, gradient)

    with torch.no_grad():
        forward = median_seconds({name: partial(op, *inputs) for name, op in ops.items()}, repeats)
    backward = median_seconds({name: partial(both, op) for name, op in ops.items()}, repeats)
    return {"op, forward": forward, "op, forward and backward": backward}


def print_comparisons(timings: dict[str, dict[str, float]]) -> None:
    for work, times in timings.items():
        others = [
            f"{name} {1e3 * time:.2f} ms ({time / times['ours']:.1f}x ours)"
            for name, time in times.items()
            if name != "ours"
        ]
        print(f"{work}: ours {1e3 * times['ours']:.2f} ms; {'; '.join(others)}", flush=True)
