"""The allocator grows and shrinks one range of addresses, by virtual memory management."""
# check: rocm-7

import ctypes
import os
import sys

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"

import torch

MIB = 1 << 20
# The allocator maps large tensors' memory in pieces of this size.
PIECE = 20 * MIB
VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED = 102


def segment_of(tensor):
    segments = torch.cuda.memory_snapshot()
    address = tensor.data_ptr()
    (found,) = (it for it in segments if 0 <= address - it["address"] < it["total_size"])
    assert found["is_expandable"], "the allocator fell back to cudaMalloc"
    return found


def round_trip(first):
    """A kernel, a copy and a set each run across the seam between two pieces."""
    second = torch.empty(12 * MIB, dtype=torch.uint8, device="cuda")
    assert segment_of(second)["address"] == first.data_ptr()
    assert segment_of(second)["total_size"] == 2 * PIECE
    seam = first.data_ptr() + PIECE - second.data_ptr()
    across = second[seam - 4096 : seam + 4096].view(torch.float32)
    values = torch.arange(2048.0)
    across.copy_(values).mul_(3)
    assert across.cpu().equal(3 * values)
    assert across.clone().cpu().equal(3 * values)
    assert not across.zero_().cpu().any()


torch.cuda.init()
has_it, ask = ctypes.c_int(), ctypes.CDLL("libcuda.so.1").cuDeviceGetAttribute
assert ask(ctypes.byref(has_it), VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 0) == 0
if not has_it:
    assert os.environ["APPS_DEVICE"] in ("amd", "intel", "intel-cpu")
    print("expected failure: Intel's GPUs and ROCm 6 have no virtual memory management")
    sys.exit()

first = torch.empty(12 * MIB, dtype=torch.uint8, device="cuda")
first[:16] = 7
for _ in range(2):
    round_trip(first)
    torch.cuda.empty_cache()
    assert segment_of(first)["total_size"] == PIECE
assert first[:16].cpu().eq(7).all()
print("a segment grew to two mappings and shrank to one, twice")
