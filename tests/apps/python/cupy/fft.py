"""Fourier transforms, which go to cuFFT."""

import os
import warnings

import cupy as cp
import numpy as np
from _both import sample
from _compare import case, report, same
from cupyx.scipy.fft import get_fft_plan

# An error grows with the logarithm of the size, so these allow a few steps more than one operation.
TOLERANCES = {"float32": 3e-6, "float64": 6e-15}
IS_SHORT = os.environ.get("APPS_DEVICE", "cpu") != "cpu"
# CuPy warns when a plan is refused and it tries another form.
warnings.simplefilter("error", RuntimeWarning)


def both(name, array, *arguments, **options):
    with case(f"{name} of {array.dtype} {array.shape} {arguments} {options}"):
        on_device = cp.asarray(array)
        found = getattr(cp.fft, name)(on_device, *arguments, **options)
        wide = array.astype(np.promote_types(array.dtype, np.longdouble))
        expected = getattr(np.fft, name)(wide, *arguments, **options)
        assert found.real.dtype == array.real.dtype, f"the result is {found.dtype}"
        assert (on_device.get() == array).all(), "the input has changed"
        same(name, found.get(), expected, TOLERANCES[array.real.dtype.name])


for real, complex_ in [("float32", "complex64"), ("float64", "complex128")][: 1 if IS_SHORT else 2]:
    for name in ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]:
        dtype = real if name in ("rfft", "ihfft") else complex_
        x = sample((4, 9, 10), dtype)
        both(name, x)
        both(name, x, 17, axis=0, norm="ortho")
        if "h" not in name:
            both(f"{name}2", x, (6, 7), (0, 1))
            both(f"{name}n", x)
        if "h" not in name and not IS_SHORT:
            both(f"{name}n", np.asfortranarray(x))
            both(f"{name}2", sample((300, 200), dtype))
            both(name, sample((100003,), dtype))
            both(name, sample((2, 1 << 17), dtype))

x, stream = sample((8, 16), "complex64"), cp.cuda.Stream(non_blocking=True)
with case("a plan of the program's"), get_fft_plan(cp.asarray(x)), stream:
    same("fftn", cp.fft.fftn(cp.asarray(x)).get(), np.fft.fftn(x), TOLERANCES["float32"])

report("NumPy")
