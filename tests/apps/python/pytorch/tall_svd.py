"""cuSOLVER's singular value decompositions, which for a tall matrix also call cuBLAS's geam."""

import torch

SHAPES = [(8, 8), (40, 3), (60, 20), (33, 33), (100, 10), (160, 96), (1000, 16), (16, 1000)]

torch.manual_seed(0)
worst = 0
for shape in SHAPES:
    for driver in [None, "gesvd"]:
        a = torch.randn(shape)
        found = torch.linalg.svd(a.cuda(), full_matrices=False, driver=driver)
        u, s, v = (it.cpu().double() for it in found)
        exact = torch.linalg.svdvals(a.double())
        # LAPACK's tests allow some tens of roundings of the matrix's norm, times its size.
        unit = torch.finfo(a.dtype).eps * max(shape)
        errors = [(u * s @ v - a) / exact[0], (s - exact) / exact[0]]
        errors += [it - torch.eye(min(shape)) for it in (u.T @ u, v @ v.T)]
        error = max(it.abs().max().item() for it in errors) / unit
        assert error <= 10, f"{shape} by {driver} is off by {error:.1f} roundings for each row"
        worst = max(worst, error)
print(f"{2 * len(SHAPES)} decompositions, within {worst:.1f} roundings for each row")
