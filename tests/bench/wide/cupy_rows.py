"""CuPy, with cuFFT, cuRAND, cuSPARSE and cuSOLVER, beside NumPy and SciPy."""

import numpy as np
import scipy.sparse
from _rows import ON_CUDA, integers, moments, normal, row, serve

if ON_CUDA:
    import cupy as xp
    from cupyx.scipy import fft, ndimage, sparse
else:
    import numpy as xp
    from scipy import fft, ndimage, sparse

MATRICES = (96, 200), (1500, 1024)
# SciPy uses one core unless it is told.
WORKERS = {} if ON_CUDA else {"workers": -1}


def operation(what, function, sizes=MATRICES, dtype="float32", **options):
    @row(what, *sizes, **options)
    def _(*shape):
        x = xp.asarray(normal(*shape, dtype=dtype))
        return lambda: function(x)


operation("x * x + x", lambda x: x * x + x)
operation("exp in f64", xp.exp, dtype="float64")
operation("difference of slices", lambda x: x[1:, 1:] - x[:-1, :-1])
operation("sum", lambda x: x.sum(), tolerance=1e-3)
operation("maximum of each column", lambda x: x.max(0), held_out=True)
operation("cumsum", lambda x: x.ravel().cumsum(), dtype="float64")
operation("sort", lambda x: xp.sort(x.ravel()))
operation("selection by a mask", lambda x: x[x > 0], held_out=True)
operation("Gaussian filter", lambda x: ndimage.gaussian_filter(x, 2), peer="SciPy")
operation("cuFFT: rfft2", lambda x: fft.rfft2(x, **WORKERS), peer="SciPy")


@row("cuRAND: normal numbers", (20_000,), (1_500_000,), tolerance=0.05, summary=moments)
def _(count):
    state = xp.random.RandomState(0) if ON_CUDA else np.random.default_rng(0)
    return lambda: state.standard_normal(count, dtype=np.float32)


@row("cuSPARSE: CSR times a vector", (2000, 10), (100_000, 20), peer="SciPy")
def _(rows, each):
    places = np.repeat(np.arange(rows, dtype="int32"), each), integers(rows, rows * each)
    matrix = sparse.csr_matrix(scipy.sparse.csr_matrix((normal(rows * each), places), (rows, rows)))
    x = xp.asarray(normal(rows))
    return lambda: matrix @ x


def solver(what, function):
    @row(what, (64, 64), (500, 500))
    def _(rows, columns):
        x = normal(rows, columns, dtype="float64")
        matrix = xp.asarray(x @ x.T / rows + np.eye(rows))
        return lambda: function(matrix)


solver("cuSOLVER: solve", lambda a: xp.linalg.solve(a, a[0] + 1))
solver("cuSOLVER: Cholesky", xp.linalg.cholesky)

if ON_CUDA:
    serve("NumPy", xp.asnumpy, lambda _: xp.cuda.runtime.deviceSynchronize())
else:
    serve("NumPy", np.asarray, id)
