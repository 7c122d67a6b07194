"""Judges what CUDA computes against PyTorch on the CPU.

The reference is the CPU's result in f64, from the same rounded inputs. Each element may differ from
it by what rounding can do to that element. Integers and booleans must be equal.
"""

import torch
from _rounding import tolerances

# Those of torch.testing.assert_close.
RELATIVE = {torch.float32: 1.3e-6, torch.float16: 1e-3, torch.bfloat16: 1.6e-2}


def capped(tolerance, own, exact, dtype):
    """However ill-conditioned an element is, CUDA may not do much worse than the CPU in `dtype`."""
    own_error = (own.detach().double() - exact).abs().max()
    return tolerance.clamp(max=RELATIVE[dtype] * exact.abs().max() + 2 * own_error)


def share_of_tolerance(what, result, expected, tolerance):
    """Raises unless each element of `result` is within its own tolerance."""
    assert result.is_cuda, f"{what} is on {result.device}"
    result = result.detach().cpu()
    assert result.shape == expected.shape, f"{what} has another shape"
    if tolerance is None:
        assert result.equal(expected), f"{what} differs in {(result != expected).sum()} places"
        return 0
    error = (result.double() - expected).abs()
    shares = (error / tolerance).where(error != 0, 0).nan_to_num(torch.inf).flatten()
    worst = shares.argmax()
    found, right, allowed = (it.flatten()[worst] for it in (result, expected, tolerance))
    assert shares[worst] <= 1, (
        f"{what} is wrong in {(shares > 1).sum()} of {len(shares)} elements: "
        f"element {worst} is {found:.9g}, not {right:.9g} ± {allowed:.2g}"
    )
    return shares[worst].item()


def evaluator(function, inputs, rounding, dtype, device, backward):
    """A function that gives the results, then the floating-point inputs' gradients, by name."""

    def place(tensor):
        return tensor.to(rounding).to(dtype).to(device, copy=True)

    leaves = {
        name: place(tensor).requires_grad_(backward)
        for name, tensor in inputs.items()
        if tensor.is_floating_point()
    }
    arguments = {name: tensor.to(device) for name, tensor in inputs.items()} | leaves
    seeds = []

    def evaluate():
        results = function(**arguments)
        results = [results] if torch.is_tensor(results) else list(results)
        named = {f"result {index}": result for index, result in enumerate(results)}
        if not backward:
            return named
        outputs = [result for result in results if result.is_floating_point()]
        if not seeds:
            random = torch.Generator().manual_seed(1)
            seeds.extend(place(torch.randn(it.shape, generator=random)) for it in outputs)
        gradients = torch.autograd.grad(outputs, list(leaves.values()), seeds)
        return named | {f"the gradient of {a}": b for a, b in zip(leaves, gradients, strict=True)}

    return evaluate


def compare(function, inputs, dtype, backward=True, on_cuda=None, inner=torch.float32, terms=2):
    """Checks results and gradients, and returns the largest share of a tolerance that was used.

    `inner` is the type in which the kernels keep their intermediate values. Adding a
    gradient's `terms` one by one rounds as many partial sums, which hold half of them on average.
    """
    in_f64 = evaluator(function, inputs, dtype, torch.float64, "cpu", backward)
    exact, allowed = tolerances(in_f64, dtype, inner)
    for name in allowed:
        allowed[name] *= (terms / 2) ** 0.5 if "gradient" in name else 1
    own = evaluator(function, inputs, dtype, dtype, "cpu", backward)()
    results = evaluator(on_cuda or function, inputs, dtype, dtype, "cuda", backward)()
    for name, result in results.items():
        assert result.dtype == own[name].dtype, f"{name} has another type"
    allowed = {name: capped(it, own[name], exact[name], dtype) for name, it in allowed.items()}
    expected = own | {name: exact[name] for name in allowed}
    return max(share_of_tolerance(it, results[it], expected[it], allowed.get(it)) for it in exact)
