"""Multi-scale deformable attention (Deformable DETR, Eq. 3) as a `torch.library` operator."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import native
from .reference import ms_deform_attn_reference


def ms_deform_attn(
    value: Tensor,
    spatial_shapes: Sequence[Sequence[int]],
    sampling_locations: Tensor,
    attention_weights: Tensor,
) -> Tensor:
    """A weighted sum of bilinear samples from several feature maps.

    Args:
        value: (B, S, heads, channels), the maps flattened row by row and concatenated.
        spatial_shapes: the (height, width) of each map; their areas add up to S.
        sampling_locations: (B, Q, heads, levels, points, 2) as (x, y), where a map spans [0, 1].
            Samples outside a map are zero, and so are those at NaN.
        attention_weights: (B, Q, heads, levels, points).

    Returns:
        (B, Q, heads * channels) in the type of `value`. Coordinates and sums are at least fp32.
    """
    shapes = [int(side) for shape in spatial_shapes for side in shape]
    _check(value, shapes, sampling_locations, attention_weights)
    if torch.compiler.is_exporting() or not _has_kernel(value.device.type):
        pairs = list(zip(shapes[::2], shapes[1::2], strict=True))
        return ms_deform_attn_reference(value, pairs, sampling_locations, attention_weights)
    return _forward(value, shapes, sampling_locations, attention_weights)


@torch.compiler.assume_constant_result
def _has_kernel(device_type: str) -> bool:
    return native.library(device_type) is not None


def _check(value: Tensor, shapes: list[int], locations: Tensor, weights: Tensor) -> None:
    tensors = {"value": value, "sampling_locations": locations, "attention_weights": weights}
    for name, tensor in tensors.items():
        if tensor.dtype not in native.VALUE_TYPES:
            raise TypeError(f"{name} must be floating point, not {tensor.dtype}")
        if tensor.device != value.device:
            raise ValueError(f"{name} is on {tensor.device}, but value is on {value.device}")
    if value.ndim != 4:
        raise ValueError(f"value must be (B, S, heads, channels), not {tuple(value.shape)}")
    batch, cells, heads, channels = value.shape
    levels = len(shapes) // 2
    if len(shapes) % 2 or not 1 <= levels <= native.MAX_LEVELS or min(shapes) < 1:
        raise ValueError(f"spatial_shapes must be 1 to {native.MAX_LEVELS} positive (h, w) pairs")
    area = sum(shapes[2 * level] * shapes[2 * level + 1] for level in range(levels))
    if area != cells:
        raise ValueError(f"spatial_shapes cover {area} cells, but value has {cells}")
    if max(cells, heads * channels) >= 2**31:
        raise ValueError(f"value is {tuple(value.shape)}; the limit is 2**31 cells or channels")
    if weights.ndim != 5 or (weights.shape[0], *weights.shape[2:4]) != (batch, heads, levels):
        raise ValueError(
            f"attention_weights must be ({batch}, Q, {heads}, {levels}, points), "
            f"not {tuple(weights.shape)}"
        )
    if locations.shape != (*weights.shape, 2):
        raise ValueError(
            f"sampling_locations must be {(*weights.shape, 2)}, not {tuple(locations.shape)}"
        )


def _operand(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    tensor = tensor.to(dtype).contiguous()
    return tensor.clone() if tensor.data_ptr() % 16 else tensor  # the GPU loads 16 bytes at once


def _operands(
    value: Tensor, shapes: list[int], locations: Tensor, weights: Tensor
) -> dict[str, Tensor]:
    _check(value, shapes, locations, weights)  # the raw operator can be called through torch.ops
    wide = torch.promote_types(value.dtype, torch.float32)
    return {
        "value": _operand(value, value.dtype if value.is_cuda else wide),
        "locations": _operand(locations, wide),
        "weights": _operand(weights, wide),
    }


def _empty_output(value: Tensor, shapes: list[int], locations: Tensor, weights: Tensor) -> Tensor:
    return value.new_empty(*weights.shape[:2], value.shape[2] * value.shape[3])


@torch.library.custom_op("tqdm_seg::ms_deform_attn", mutates_args=())
def _forward(value: Tensor, shapes: list[int], locations: Tensor, weights: Tensor) -> Tensor:
    operands = _operands(value, shapes, locations, weights)
    output = _empty_output(operands["value"], shapes, locations, weights)
    native.run("deform_forward", shapes, **operands, output=output)
    return output.to(value.dtype)


@torch.library.custom_op("tqdm_seg::ms_deform_attn_backward", mutates_args=())
def _backward(
    grad_output: Tensor, value: Tensor, shapes: list[int], locations: Tensor, weights: Tensor
) -> list[Tensor]:
    operands = _operands(value, shapes, locations, weights)
    if grad_output.shape != (*weights.shape[:2], value.shape[2] * value.shape[3]):
        raise ValueError(f"grad_output has the wrong shape, {tuple(grad_output.shape)}")
    grads = {
        "grad_value": operands["weights"].new_zeros(value.shape),
        "grad_locations": torch.empty_like(operands["locations"]),
        "grad_weights": torch.empty_like(operands["weights"]),
    }
    grad_output = _operand(grad_output.to(value.device), operands["value"].dtype)
    native.run("deform_backward", shapes, **operands, **grads, grad_output=grad_output)
    inputs = value, locations, weights
    return [grad.to(like.dtype) for grad, like in zip(grads.values(), inputs, strict=True)]


@_backward.register_fake
def _empty_gradients(
    grad_output: Tensor, value: Tensor, shapes: list[int], locations: Tensor, weights: Tensor
) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in (value, locations, weights)]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    value, ctx.shapes, locations, weights = inputs
    ctx.save_for_backward(value, locations, weights)


def _differentiate(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
    value, locations, weights = ctx.saved_tensors
    grad_value, *grad_points = _backward(grad_output, value, ctx.shapes, locations, weights)
    return grad_value, None, *grad_points


_forward.register_fake(_empty_output)
_forward.register_autograd(_differentiate, setup_context=_save)
