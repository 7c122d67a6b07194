"""Times `torch.fft` on the device that is named. See `src/fft/pytorch.rs`.

Each line of input is a function, a length and a batch. The answer is the best time in seconds.
"""

import sys
import time

import torch

DEVICE = sys.argv[1]
ROUND_SECONDS = 0.1


def measure(name: str, length: int, batch: int) -> float:
    function = getattr(torch.fft, name)
    x = torch.randn(batch, length, dtype=torch.float32 if name == "rfft" else torch.complex64)
    placed = x.to(DEVICE)
    expected, found = function(x), function(placed).cpu()
    assert (found - expected).abs().max() <= 1e-5 * expected.abs().max(), "the result is wrong"
    times: list[float] = []
    while len(times) < 2 or sum(times) < ROUND_SECONDS:
        start = time.perf_counter()
        function(placed)
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


for line in sys.stdin:
    name, length, batch = line.split()
    print(measure(name, int(length), int(batch)), flush=True)
