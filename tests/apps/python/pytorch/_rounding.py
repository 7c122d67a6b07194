"""Works out how far rounding can move each element of a result.

An element's error is not proportional to its own size when terms cancel, and has nothing to do with
its neighbours' size. So the computation is repeated in f64 with a random error of one rounding in
each value that an operator reads or writes, which is known as Monte Carlo arithmetic. For a dot
product, say, an element then spreads by one rounding of the root of its terms' summed squares.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

DRAWS = 16

# One rounding to nearest. Real errors are smaller than that, with a standard deviation of at most
# 0.58 of it, so four times the spread is about seven deviations.
STORED = {it: 4 * torch.finfo(it).eps / 2 for it in (torch.float16, torch.bfloat16)}
# Kernels compute in f32, in many steps. This is torch.testing.assert_close's relative tolerance.
STORED[torch.float32] = 1.3e-6

# The errors are scaled down by this and the spread up again, so that few cross a discontinuity.
SCALE = 1e-6


class Noise(TorchDispatchMode):
    """Disturbs what each operator reads as a rounding to `inner`, and what it writes to `dtype`."""

    def __init__(self, dtype, inner, seed):
        super().__init__()
        self.dtype, self.inner = dtype, inner
        self.random = torch.Generator().manual_seed(seed)

    def error(self, size, dtype):
        signs = torch.randint(2, size.shape, generator=self.random, dtype=size.dtype) * 2 - 1
        # Zero is exact, and subnormal numbers are spaced as the smallest normal ones are.
        limits = torch.finfo(dtype)
        size = size.abs().clamp(limits.tiny, limits.max).where(size != 0, 0)
        return signs * size * (SCALE * STORED[dtype])

    def disturb(self, tensor, dtype):
        # Zeros and ones alone are a mask, or a loss's targets, which nothing rounds.
        if tensor.dtype != torch.float64 or ((tensor == 0) | (tensor == 1)).all():
            return tensor
        return tensor.clone().add_(self.error(tensor, dtype))

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if operator.is_view or torch.Tag.inplace_view in operator.tags:
            return operator(*arguments, **keywords or {})
        if operator._schema.is_mutable:
            result = operator(*arguments, **keywords or {})
            return result.copy_(self.disturb(result, self.dtype))
        arguments = tree_map_only(torch.Tensor, lambda it: self.disturb(it, self.inner), arguments)
        results = operator(*arguments, **keywords or {})
        if operator in (torch.ops.aten.gelu.default, torch.ops.aten.gelu_backward.default):
            # Half of the first argument multiplies 1 + erf, which cancels within the kernel.
            results += self.error(arguments[0] / 2, torch.float32)
        return tree_map_only(torch.Tensor, lambda it: self.disturb(it, self.dtype), results)


def tolerances(run, dtype, inner=torch.float32):
    """The exact results of `run`, which computes a dictionary in f64, and each one's tolerances.

    They hold for kernels that store their results as `dtype` and compute in `inner`.
    """
    exact = {name: it.detach() for name, it in run().items()}
    squares = {name: torch.zeros_like(it) for name, it in exact.items() if it.is_floating_point()}
    for seed in range(DRAWS):
        with Noise(dtype, inner, seed):
            disturbed = run()
        for name, total in squares.items():
            # Where a tie was broken, a value or the shape jumps. That is no rounding error.
            if disturbed[name].shape == total.shape:
                change = (disturbed[name].detach() - exact[name]) / SCALE
                total += change.square().where(change.abs() <= exact[name].abs().max(), 0)
    return exact, {name: (total / DRAWS).sqrt() for name, total in squares.items()}
