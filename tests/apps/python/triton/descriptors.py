"""Tensor descriptors from the host and from kernels, at compute capability 12.0."""

import os

import numpy as np
import triton
import triton.language as tl
from _compare import case, report, same
from _device import Array, normal, output
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def matmul(a, b, c, k, TILE: tl.constexpr):
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, 32):
        total = tl.dot(a.load([row, start]), b.load([start, column]), total)
    c.store([row, column], total)


@triton.jit
def add_slices(x, sums, rows, columns):
    """Makes its own descriptors, whose boxes hang over the edges."""
    area = rows * columns
    source = tl.make_tensor_descriptor(x, [3, rows, columns], [area, columns, 1], [1, 16, 32])
    target = tl.make_tensor_descriptor(sums, [rows, columns], [columns, 1], [16, 32])
    row = tl.program_id(0) * 16
    target.atomic_add([row, 0], source.load([tl.program_id(1), row, 0]).reshape(16, 32))


@triton.jit
def gather(table, rows, out):
    out.store([0, 0], table.gather(tl.load(rows + tl.arange(0, 32)), 16))


def described(array, shape, box):
    return TensorDescriptor(array, list(shape), [shape[1], 1], box)


def with_maps(compiled):
    assert "cp.async.bulk.tensor" in compiled.asm["ptx"], "Triton did without tensor maps"


os.environ["ANYWARP_CC"] = "12.0"
triton.set_allocator(lambda size, *_: output(size, "int8"))

with case("matmul"):
    a, b, c = normal((80, 112), "float16"), normal((112, 96), "float16"), output((80, 96))
    left, right = described(Array(a), a.shape, [64, 32]), described(Array(b), b.shape, [32, 64])
    with_maps(matmul[(2, 2)](left, right, described(c, (80, 96), [64, 64]), 112, 64))
    same("matmul", c.get(), a.astype("float64") @ b, 2e-6)

with case("add_slices"):
    x, sums = normal((3, 21, 28)), output((21, 28))
    with_maps(add_slices[(2, 3)](Array(x), sums, 21, 28))
    same("add_slices", sums.get(), 99 + x.sum(0, "float64"), 2e-7)

with case("gather"):
    table, out = normal((50, 48)), output((32, 32))
    rows = np.arange(32, dtype="int32") * 7 % 50
    source, target = described(Array(table), (50, 48), [1, 32]), described(out, (32, 32), [32, 32])
    with_maps(gather[(1,)](source, Array(rows), target))
    same("gather", out.get(), table[rows, 16:])

report("NumPy")
