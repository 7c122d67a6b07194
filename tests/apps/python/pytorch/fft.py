"""Every transform of torch.fft, and the short-time ones, forward and backward."""

import math
import os

import torch
from torch import fft

ALONG_ONE = {"n": [None, 5, 12, 17], "dim": [-1, 0]}
ALONG_MANY = {"s": [None, (6, 7)], "dim": [(-2, -1), (2, 0)]}
# Each function's name, and whether its input is complex.
NAMES = {"fft": True, "ifft": True, "rfft": False, "irfft": True, "hfft": True, "ihfft": False}
IS_SHORT = os.environ.get("APPS_DEVICE", "cpu") != "cpu"

compared, worst = 0, 0.0


def compare(name, function, x, backward=True):
    """The error of a transform grows with the logarithm of its size, at the result's own scale."""
    global compared, worst
    wide = torch.complex128 if x.is_complex() else torch.float64
    results = []
    for leaf in (x.cuda(), x.to(wide, copy=True)):
        y = function(leaf.requires_grad_(backward))
        results.append([y])
        if backward:
            seed = torch.randn(y.shape, generator=torch.Generator().manual_seed(1))
            results[-1] += torch.autograd.grad(y, leaf, seed.to(y))
    for found, exact in zip(*results, strict=True):
        assert found.is_cuda and found.shape == exact.shape, f"{name} has another shape"
        assert torch.finfo(found.dtype).eps == torch.finfo(x.dtype).eps, f"{name} is {found.dtype}"
        found, exact = found.detach().cpu().to(exact.dtype), exact.detach()
        scale = exact.abs().square().mean().sqrt() + exact.abs()
        allowed = torch.finfo(x.dtype).eps * (2 + math.log2(x.numel())) * scale
        share = ((found - exact).abs() / allowed).max().item()
        assert share <= 1, f"{name} of {x.dtype} {tuple(x.shape)} is off by {share:.1f} tolerances"
        compared, worst = compared + 1, max(worst, share)


def sample(shape, dtype, is_complex):
    return torch.randn(shape, dtype=dtype.to_complex() if is_complex else dtype)


torch.manual_seed(0)
for dtype in [torch.float32] if IS_SHORT else [torch.float32, torch.float64]:
    for name, is_complex in NAMES.items():
        x = sample((4, 9, 10), dtype, is_complex)
        for suffix, choices in {"": ALONG_ONE, "2": ALONG_MANY, "n": ALONG_MANY}.items():
            function, (size, sizes) = getattr(fft, name + suffix), next(iter(choices.items()))
            forms = [{size: it, "dim": dim} for it in sizes for dim in choices["dim"]]
            for index, form in enumerate(forms[-1:] if IS_SHORT else forms):
                form["norm"] = [None, "ortho", "forward"][index % 3]
                compare(f"{name}{suffix} {form}", lambda x, f=function, k=form: f(x, **k), x)
        if not IS_SHORT:
            for shape in [(3, 4, 5, 6), (100003,), (3, 1 << 17), (300, 200)]:
                compare(f"{name}n", getattr(fft, f"{name}n"), sample(shape, dtype, is_complex))

    def stft(x):
        window = torch.hann_window(64, dtype=x.dtype, device=x.device)
        return torch.stft(x, 64, 16, window=window, return_complex=True)

    def istft(x):
        window = torch.hann_window(64, dtype=x.real.dtype, device=x.device)
        return torch.istft(x, 64, 16, window=window)

    compare("stft", stft, sample((2, 400), dtype, False))
    compare("istft", istft, sample((2, 33, 12), dtype, True))

compare("rfft", fft.rfft, torch.randn(3, 64).half(), backward=False)
compare("fft2", fft.fft2, torch.randn(2, 8, 16).half(), backward=False)
print(f"{compared} results and gradients match the CPU, within {worst:.0%} of their tolerance")
