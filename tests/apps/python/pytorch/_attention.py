"""Scaled dot-product attention on one of PyTorch's back ends, forward and backward."""

import torch
import torch.nn.functional as F
from _reference import compare
from torch.nn.attention import SDPBackend, sdpa_kernel


def check(backend, dtype, shape, causal):
    """`shape` is batch, heads, tokens and a head's size. With no `backend`, PyTorch picks."""

    def attention(query, key, value):
        return F.scaled_dot_product_attention(query, key, value, is_causal=causal)

    def forced(backend):
        def run(**inputs):
            with sdpa_kernel(backend):
                return attention(**inputs)

        return run

    torch.manual_seed(0)
    inputs = {name: torch.randn(shape) for name in ("query", "key", "value")}
    # The reference goes step by step, since the fused kernels round the weights to `dtype` too.
    on_cuda = attention if backend is None else forced(backend)
    return compare(forced(SDPBackend.MATH), inputs, dtype, on_cuda=on_cuda)
