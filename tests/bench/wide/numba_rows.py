"""`@cuda.jit`, beside the same function of an index in a loop of Numba's parallel CPU target."""

import math

import numba
import numpy as np
from _rows import ON_CUDA, integers, normal, row, serve

if ON_CUDA:
    from numba import cuda

    cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False


def over_grid(body, x, out):
    """Calls `body(x, out, i, j)` for each element of `out`."""
    rows, columns = out.shape
    if ON_CUDA:
        body, x, out = cuda.jit(device=True)(body), cuda.to_device(x), cuda.to_device(out)

        @cuda.jit
        def kernel(x, out):
            j, i = cuda.grid(2)
            if i < out.shape[0] and j < out.shape[1]:
                body(x, out, i, j)

        start = kernel[(math.ceil(columns / 32), math.ceil(rows / 8)), (32, 8)]
    else:
        body = numba.njit(inline="always", error_model="numpy")(body)

        @numba.njit(parallel=True, error_model="numpy")
        def start(x, out):
            for i in numba.prange(out.shape[0]):
                for j in range(out.shape[1]):
                    body(x, out, np.int64(i), j)

    def run():
        start(x, out)
        return out

    return run


SIZES = (96, 200), (1500, 1024)


@row("stencil", *SIZES)
def _(rows, columns):
    def body(x, out, i, j):
        out[i, j] = (x[i, j + 1] + x[i + 2, j + 1] + x[i + 1, j] + x[i + 1, j + 2]) / 4

    return over_grid(body, normal(rows + 2, columns + 2), np.zeros((rows, columns), "float32"))


@row("logarithm and cosine in f64", *SIZES)
def _(rows, columns):
    def body(x, out, i, j):
        out[i, j] = math.log(1 + x[i, j] ** 2) * math.cos(x[i, j])

    return over_grid(body, normal(rows, columns, dtype="float64"), np.zeros((rows, columns)))


@row("distances between points", (100, 8), (1000, 16))
def _(points, dimensions):
    def body(x, out, i, j):
        total = np.float32(0)
        for k in range(x.shape[1]):
            total += (x[i, k] - x[j, k]) ** 2
        out[i, j] = math.sqrt(total)

    return over_grid(body, normal(points, dimensions), np.zeros((points, points), "float32"))


@row("steps of Collatz", (32, 64), (256, 512), held_out=True)
def _(rows, columns):
    def body(x, out, i, j):
        value, steps = x[i, j], 0
        while value > 1:
            value, steps = 3 * value + 1 if value & 1 else value >> 1, steps + 1
        out[i, j] = steps

    return over_grid(body, integers(1000, rows, columns), np.zeros((rows, columns), "int32"))


if ON_CUDA:
    serve("`parallel=True`", lambda it: it.copy_to_host(), lambda _: cuda.synchronize())
else:
    serve("`parallel=True`", np.asarray, id)
