import pytest
import torch
import torch.nn.functional as F

from tqdm_seg.ops import cpu_attention

pytestmark = pytest.mark.skipif(not cpu_attention.HAS_ONEDNN, reason="not an x86 CPU")


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.04)])
def test_equals_fused_attention(dtype, tolerance, causal, monkeypatch):
    monkeypatch.setattr(cpu_attention, "HAS_AVX512", True)
    inputs = torch.randn(3, 2, 3, 301, 16)
    expected = F.scaled_dot_product_attention(*inputs, is_causal=causal)
    with cpu_attention.faster_attention(torch.device("cpu")):
        actual = F.scaled_dot_product_attention(*inputs.to(dtype), is_causal=causal)
    assert torch.equal(actual, cpu_attention.attention(*inputs.to(dtype), is_causal=causal))
    torch.testing.assert_close(actual.float(), expected, atol=tolerance, rtol=0)


def test_without_avx512_fp32_stays_fused(monkeypatch):
    monkeypatch.setattr(cpu_attention, "HAS_AVX512", False)
    inputs = torch.randn(3, 1, 2, 301, 16)
    with cpu_attention.faster_attention(torch.device("cpu")):
        actual = F.scaled_dot_product_attention(*inputs)
    assert torch.equal(actual, F.scaled_dot_product_attention(*inputs))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.04)])
@pytest.mark.parametrize("tokens", [260, 730])  # the weights are kept; they are recomputed
def test_gradients_and_masks_pass_through(dtype, tolerance, tokens):
    inputs = torch.randn(3, 1, 2, tokens, 8, requires_grad=True)
    for mask in (None, torch.rand(tokens, tokens) > 0.5):
        expected = F.scaled_dot_product_attention(*inputs, attn_mask=mask)
        with cpu_attention.faster_attention(torch.device("cpu")):
            actual = F.scaled_dot_product_attention(*inputs.to(dtype), attn_mask=mask)
        gradients = [torch.autograd.grad(out.sum(), inputs)[0] for out in (actual, expected)]
        torch.testing.assert_close(*gradients, atol=tolerance, rtol=tolerance)
