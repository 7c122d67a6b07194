"""Tensors go from one GPU to another by peer access."""
# check: two-gpus

import ctypes
import sys

import torch

if torch.cuda.device_count() < 2 or not torch.cuda.can_device_access_peer(0, 1):
    assert not hasattr(ctypes.CDLL(None), "gpusim_visit"), "the simulated GPUs are no peers"
    print("expected failure: the machine has no two GPUs with peer access")
    sys.exit()


class Visit(ctypes.Structure):
    """The latest kernel that used some memory, as a simulated GPU tells it."""

    _fields_ = (
        ("dispatch", ctypes.c_uint64),
        ("gpu", ctypes.c_int),
        ("owner", ctypes.c_int),
        ("is_coherent", ctypes.c_bool),
    )


def copied(source):
    """On a simulated GPU, one kernel must have read the source and written the copy."""
    process, copy = ctypes.CDLL(None), torch.empty(source.shape, device="cuda:1")
    is_simulated = hasattr(process, "gpusim_visit")
    if is_simulated:
        process.gpusim_visit.restype = Visit
        process.gpusim_watch()
    copy.copy_(source)
    for device in range(2):
        torch.cuda.synchronize(device)
    if is_simulated:
        read, written = (
            process.gpusim_visit(ctypes.c_void_p(it.data_ptr())) for it in (source, copy)
        )
        assert read.dispatch == written.dispatch != 0, "the bytes went through the host"
        assert (read.owner, written.owner) == (0, 1)
    return copy


values = torch.arange(60_000.0).reshape(200, 300)
near = values.to("cuda:0")
assert (copied(near) + 1).cpu().equal(values + 1)
# For this one a kernel of PyTorch's writes to the other GPU.
assert copied(near.T).cpu().equal(values.T)
print("a contiguous and a transposed tensor went straight to the other GPU")
