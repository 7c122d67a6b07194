"""Vector addition, softmax and a `tl.dot` matrix product."""

import triton
import triton.language as tl
from _compare import case, report, same
from _device import Array, normal, output, softmax


@triton.jit
def add(a, b, out, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(a + i, i < count) + tl.load(b + i, i < count), i < count)


@triton.jit
def softmax_rows(x, out, columns, BLOCK: tl.constexpr):
    inside = tl.arange(0, BLOCK) < columns
    i = tl.program_id(0) * columns + tl.arange(0, BLOCK)
    row = tl.load(x + i, inside, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + i, powers / tl.sum(powers), inside)


@triton.jit
def matmul(a, b, c, m, n, k, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), c.dtype.element_ty)
    for start in range(0, k, 32):
        along = start + tl.arange(0, 32)
        left = tl.load(a + rows * k + along[None, :], (rows < m) & (along[None, :] < k), 0)
        right = tl.load(b + along[:, None] * n + columns, (columns < n) & (along[:, None] < k), 0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


def check():
    # Triton makes vectors of its accesses only where sizes are multiples of 16.
    for count in [5000, 4112]:
        with case(name := f"add {count}"):
            a, b, out = normal(count), normal(count), output(count + 1)
            add[(triton.cdiv(count, 1024),)](Array(a), Array(b), out, count, 1024)
            same(name, out.get(), [*(a + b), 99])

    with case("softmax"):
        x, out = normal((7, 781)), output((7, 781))
        softmax_rows[(7,)](Array(x), out, 781, 1024)
        same("softmax", out.get(), softmax(x), 2e-6)

    with case("matmul"):
        a, b, c = normal((80, 112), "float16"), normal((112, 96), "float16"), output((80, 96))
        matmul[(2, 2)](Array(a), Array(b), c, 80, 96, 112, 64)
        same("matmul", c.get(), a.astype("float64") @ b, 2e-6)


if __name__ == "__main__":
    check()
    report("NumPy")
