"""Seeded problems for the deformable-attention tests."""

import random

import torch


def problem(seed, dtype=torch.float32, device="cpu", channels=None, large=False):
    """Odd shapes, with about a third of the points outside their map."""
    draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    shapes = [(draw.randint(1, 7), draw.randint(1, 9)) for _ in range(draw.randint(1, 4))]
    batch, heads = draw.randint(1, 3), draw.randint(1, 3)
    layout = batch, draw.randint(1, 37), heads, len(shapes), draw.randint(1, 5)
    if large:  # several CUDA blocks for each head
        shapes[0], layout = (41, 67), (batch, draw.randint(550, 700), *layout[2:])
    channels = channels or draw.choice([1, 3, 8, 12, 32, 32, 37, 264])
    value = torch.randn(batch, sum(h * w for h, w in shapes), heads, channels, generator=generator)
    locations = 1.3 * torch.rand(*layout, 2, generator=generator) - 0.15
    weights = torch.rand(layout, generator=generator)
    wide = torch.promote_types(dtype, torch.float32)
    tensors = value.to(device, dtype), locations.to(device, wide), weights.to(device, wide)
    return shapes, [tensor.requires_grad_() for tensor in tensors]


def problems(count, dtype, device="cpu"):
    return (problem(seed, dtype, device, large=seed % 4 == 3) for seed in range(count))


def output_gradient(output):
    return torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(output)


def results(op, shapes, tensors):
    """The output and the three gradients."""
    output = op(tensors[0], shapes, *tensors[1:])
    return [output.detach(), *torch.autograd.grad(output, tensors, output_gradient(output))]


def assert_same(actual, expected):
    """To within the rounding of each tensor's type, at the scale of its largest value."""
    for ours, theirs in zip(actual, expected, strict=True):
        tolerance = max(torch.finfo(theirs.dtype).eps, 2e-5 if theirs.itemsize < 8 else 1e-12)
        scale = max(1, theirs.abs().max().item())
        torch.testing.assert_close(ours.to(theirs.dtype), theirs, rtol=0, atol=tolerance * scale)
