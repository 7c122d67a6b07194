"""A tuner's way with a kernel that is refused: it catches the error and tries the next."""

import os

import triton
import triton.language as tl
from _compare import report, same
from _device import output

os.environ["ANYWARP_CC"] = "9.0"


@triton.jit
def fill(out, FENCE: tl.constexpr):
    i = tl.arange(0, 128)
    if FENCE:
        i = tl.inline_asm_elementwise(
            "wgmma.fence.sync.aligned; mov.b32 $0, $1;", "=r,r", [i], tl.int32, False, 1
        )
    tl.store(out + i, i)


out = output(128)
try:
    fill[(1,)](out, True)
    raise AssertionError("the kernel was not refused")
except RuntimeError as error:
    assert "not supported" in str(error), error
fill[(1,)](out, False)
same("the second kernel", out.get(), range(128))
report("NumPy, after a refusal")
