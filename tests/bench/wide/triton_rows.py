"""Triton's kernels, beside the same work in PyTorch on the CPU."""

import ctypes

import numpy as np
from _rows import ON_CUDA, normal, row, serve

if ON_CUDA:
    import triton
    from _device import Array, output
    from basics import add, matmul, softmax_rows
    from language import causal_attention
else:
    import torch
    import torch.nn.functional as F


def launch(kernel, grid, inputs, shape, *arguments):
    arrays, out = [Array(it) for it in inputs], output(shape)

    def run():
        kernel[grid](*arrays, out, *arguments)
        return out

    return run


def call(function, inputs):
    """In f32, which is faster than f16 on most processors."""
    tensors = [torch.from_numpy(it).float() for it in inputs]
    return lambda: function(*tensors)


@row("add", (20_000,), (3_000_000,))
def _(count):
    inputs = normal(2, count)
    if not ON_CUDA:
        return call(torch.add, inputs)
    return launch(add, (triton.cdiv(count, 1024),), inputs, count, count, 1024)


@row("softmax", (96, 200), (2000, 1000))
def _(rows, columns):
    x = normal(rows, columns)
    if not ON_CUDA:
        return call(lambda x: x.softmax(1), [x])
    return launch(softmax_rows, (rows,), [x], x.shape, columns, triton.next_power_of_2(columns))


@row("product in f16", (128, 128), (640, 512))
def _(side, depth):
    inputs = [normal(*shape, dtype="float16") for shape in [(side, depth), (depth, side)]]
    if not ON_CUDA:
        return call(torch.mm, inputs)
    return launch(matmul, (side // 64, side // 64), inputs, (side, side), side, side, depth, 64)


@row("causal attention in f16", (128, 64), (1024, 64), tolerance=2e-3, held_out=True)
def _(tokens, width):
    inputs = normal(3, tokens, width, dtype="float16")
    if ON_CUDA:
        return launch(causal_attention, (tokens // 64,), inputs, (tokens, width), 64, width)
    attend = F.scaled_dot_product_attention
    return call(lambda *heads: attend(*heads, is_causal=True)[0, 0], inputs[:, None, None])


if ON_CUDA:
    driver = ctypes.CDLL("libcuda.so.1")
    serve("PyTorch on `cpu`", Array.get, lambda _: driver.cuCtxSynchronize())
else:
    serve("PyTorch on `cpu`", np.asarray, id)
