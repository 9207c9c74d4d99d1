"""Attention as plain products, one head at a time.

PyTorch's fused CPU attention gains nothing from bf16 units and multiplies fp32 through MKL, which
is slow on AMD's AVX-512. One head's logits fit in cache, so plain oneDNN products run about twice
as fast. With only AVX2, the two libraries are level, and the fused call wins.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

from ..runtime import HAS_ONEDNN

HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
CACHE_LOGITS = 2**21  # logits in one product; smaller heads are grouped up to this many
# Heads so large that at most this many fit in a product recompute their weights for backward.
RECOMPUTED_GROUP = 4


def attention(query: Tensor, key: Tensor, value: Tensor, *, is_causal: bool = False) -> Tensor:
    """Equals F.scaled_dot_product_attention on (B, heads, tokens, channels) tensors."""
    queries = (query * query.shape[-1] ** -0.5).flatten(0, 1)
    keys, values = key.flatten(0, 1), value.flatten(0, 1)

    def weights(logits: Tensor) -> Tensor:
        if is_causal:
            logits = logits + logits.new_full(logits.shape[-2:], -torch.inf).triu(1)
        return logits.softmax(-1)

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return weights(q @ k.mT) @ v

    if query.dtype == torch.float32:
        heads = zip(queries, keys, values, strict=True)
        outputs = [_product(weights(_product(q, k)), v.T)[None] for q, k, v in heads]
    else:
        group = max(1, CACHE_LOGITS // (query.shape[2] * key.shape[2]))
        groups = zip(queries.split(group), keys.split(group), values.split(group), strict=True)
        if torch.is_grad_enabled() and group <= RECOMPUTED_GROUP:
            outputs = [checkpoint(attend, *qkv, use_reentrant=False) for qkv in groups]
        else:
            outputs = [attend(*qkv) for qkv in groups]
    return torch.cat(outputs).unflatten(0, query.shape[:2])


def _product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right.T through oneDNN, without a gradient."""
    return torch.ops.mkldnn._linear_pointwise(left, right.contiguous(), None, "none", [], "")


def _is_faster(query: Tensor, key: Tensor, value: Tensor, **options: Any) -> bool:
    if options.get("attn_mask") is not None or options.get("dropout_p") or options.get("scale"):
        return False
    is_large = query.shape[2] * key.shape[2] >= 2**16
    wants_gradient = query.requires_grad or key.requires_grad or value.requires_grad
    if query.dtype == key.dtype == value.dtype == torch.bfloat16:
        return is_large or wants_gradient
    return HAS_AVX512 and is_large and not wants_gradient and query.dtype == torch.float32


class _Redirect(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func is F.scaled_dot_product_attention and _is_faster(*args, **kwargs):
            return attention(*args, is_causal=kwargs.get("is_causal", False))
        return func(*args, **kwargs)


def faster_attention(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    """Within this context, library modules use `attention` wherever it is the faster one."""
    if device.type == "cpu" and HAS_ONEDNN and not torch.compiler.is_compiling():
        return _Redirect()
    return contextlib.nullcontext()
