"""Deformable attention in plain PyTorch: the definition that the kernels are tested against."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def ms_deform_attn_reference(
    value: Tensor,
    spatial_shapes: Sequence[Sequence[int]],
    sampling_locations: Tensor,
    attention_weights: Tensor,
) -> Tensor:
    """See `ms_deform_attn`. Runs on any device and exports to standard ONNX operators."""
    batch, _, heads, channels = value.shape
    dtype = torch.promote_types(value.dtype, torch.float32)
    # Everything beyond one map size samples zeros, so far and NaN points can be moved there.
    locations = sampling_locations.to(dtype)
    locations = torch.where(locations.abs() < 2, locations, 2)
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1)  # (B heads, Q, levels, points, 2)
    weights = attention_weights.to(dtype).transpose(1, 2).flatten(0, 1)
    maps = value.to(dtype).permute(0, 2, 3, 1).flatten(0, 1)  # (B heads, channels, S)
    levels = maps.split([height * width for height, width in spatial_shapes], dim=-1)
    terms = []
    for level, shape in enumerate(spatial_shapes):
        sampled = F.grid_sample(
            levels[level].unflatten(-1, shape), grids[:, :, level], align_corners=False
        )  # (B heads, channels, Q, points)
        terms.append((sampled * weights[:, None, :, level]).sum(-1))
    output = sum(terms[1:], terms[0]).reshape(batch, heads * channels, grids.shape[1])
    return output.transpose(1, 2).to(value.dtype)
