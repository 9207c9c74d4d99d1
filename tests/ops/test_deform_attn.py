import logging

import pytest
import torch

from tests.conftest import DEVICES, needs_gpu
from tests.ops.cases import assert_same, problem, problems, results
from tqdm_seg.ops import ms_deform_attn, ms_deform_attn_reference, native

DTYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]


@pytest.fixture(params=DEVICES)
def device(request):
    assert native.library(request.param) is not None, "the kernel was not built"
    return request.param


@pytest.mark.parametrize("dtype", DTYPES)
def test_kernel_equals_reference(device, dtype):
    for case in problems(25, dtype, device):
        assert_same(results(ms_deform_attn, *case), results(ms_deform_attn_reference, *case))


def test_a_sample_worked_by_hand(device):
    value = torch.tensor([1.0, 2, 3, 4], device=device).view(1, 4, 1, 1)
    points = torch.tensor([[0.5, 0.5], [0.75, 0.25], [0.0, 0.75]], device=device)
    weights = torch.tensor([1.0, 10, 100], device=device).view(1, 1, 1, 1, 3)
    output = ms_deform_attn(value, [(2, 2)], points.view(1, 1, 1, 1, 3, 2), weights)
    assert output.item() == 2.5 + 10 * 2 + 100 * 3 / 2


def test_gradcheck(device):
    shapes, tensors = problem(2, torch.float64, device, channels=3)
    assert torch.autograd.gradcheck(
        lambda value, *rest: ms_deform_attn(value, shapes, *rest),
        tensors,
        nondet_tol=1e-12 if device == "cuda" else 0,
    )


@pytest.mark.parametrize("wild", [torch.nan, torch.inf, -torch.inf, 1e30, -3e9])
def test_wild_coordinates_sample_nothing(device, wild):
    shapes, tensors = problem(5, device=device)
    tensors[1].data[..., 0] = wild
    for op in (ms_deform_attn, ms_deform_attn_reference):
        assert all((tensor == 0).all() for tensor in results(op, shapes, tensors))


def test_strided_unaligned_and_empty_inputs(device):
    shapes, (value, locations, weights) = problem(3, device=device, channels=32)
    expected = ms_deform_attn(value, shapes, locations, weights)
    unaligned = torch.cat([value.new_zeros(1), value.flatten()])[1:].view_as(value)
    for other in (unaligned, value.mT.contiguous().mT):
        assert torch.equal(ms_deform_attn(other, shapes, locations, weights), expected)
    assert ms_deform_attn(value, shapes, locations[:, :0], weights[:, :0]).shape[1] == 0


def test_registration_autocast_and_compilation(device):
    shapes, tensors = problem(4, device=device)
    flat = [side for shape in shapes for side in shape]
    torch.library.opcheck(torch.ops.tqdm_seg.ms_deform_attn, (tensors[0], flat, *tensors[1:]))
    expected = results(ms_deform_attn, shapes, tensors)
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(ms_deform_attn, fullgraph=True, backend=backend)
    assert_same(results(compiled, shapes, tensors), expected)
    with torch.autocast(device, torch.bfloat16):
        assert_same(results(ms_deform_attn, shapes, tensors), expected)


@needs_gpu
def test_runs_on_the_current_stream():
    shapes, (value, locations, weights) = problem(6, device="cuda")
    expected = ms_deform_attn(2 * value, shapes, locations, weights)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # a kernel on another stream would overtake its input
        actual = ms_deform_attn(2 * value, shapes, locations, weights)
    torch.cuda.synchronize()
    assert torch.equal(actual, expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda v, s, at, w: (v[0], s, at, w), "value must be"),
        (lambda v, s, at, w: (v[:, 1:], s, at, w), "cells"),
        (lambda v, s, at, w: (v, [(-h, -w) for h, w in s], at, w), "positive"),
        (lambda v, s, at, w: (v, s, at[..., :1], w), "sampling_locations must be"),
        (lambda v, s, at, w: (v, s, at, w.flatten(-2)), "attention_weights must be"),
        (lambda v, s, at, w: (v.long(), s, at, w), "floating point"),
        (lambda v, s, at, w: (v, s, at.to("meta"), w), "is on meta"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    shapes, (value, locations, weights) = problem(7)
    with pytest.raises((ValueError, TypeError), match=message):
        ms_deform_attn(*change(value, shapes, locations, weights))


def test_without_a_kernel_the_reference_runs_and_the_log_says_so_once(monkeypatch, caplog):
    monkeypatch.setattr(native.importlib.util, "find_spec", lambda name: None)
    native.library.cache_clear()
    try:
        with caplog.at_level(logging.WARNING):
            for seed in (0, 1):
                case = problem(seed)
                assert_same(
                    results(ms_deform_attn, *case), results(ms_deform_attn_reference, *case)
                )
    finally:
        native.library.cache_clear()
    assert caplog.text.count("PyTorch reference runs") == 1
