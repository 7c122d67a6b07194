"""Running products that are not exact."""

import torch
from _compare import expected_failure
from _operator_table import inputs
from _reference import compare


def check(dtype):
    compare(lambda x: x.cumprod(1), {"x": inputs()["near_one"]}, dtype)


check(torch.float32)
with expected_failure("In f16 and bf16, PyTorch's CUDA cumprod rounds each step"):
    check(torch.float16)
    check(torch.bfloat16)
