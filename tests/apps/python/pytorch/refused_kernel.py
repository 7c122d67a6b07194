"""A refused kernel raises though its launch is not checked, and PyTorch goes on afterwards."""

import ctypes

import torch

PTX = b""".version 8.0
.target sm_90a
.address_size 64
.visible .entry refused() { wgmma.fence.sync.aligned; ret; }"""

x = torch.arange(4.0).cuda()
cuda, module, kernel = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
assert not cuda.cuModuleLoadData(ctypes.byref(module), PTX)
assert not cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"refused")

# As cuSPARSE launches its kernels, and as a library might wait for them.
cuda.cuLaunchKernel(kernel, 1, 1, 1, 128, 1, 1, 0, None, None, None)
cuda.cuCtxSynchronize()
try:
    raise AssertionError(f"it returned {(x + 1).cpu()}")
except RuntimeError as error:
    assert "not supported" in str(error), error
assert (x + 1).tolist() == [1, 2, 3, 4]
print("an ignored refusal raises at the next copy, and only there")
