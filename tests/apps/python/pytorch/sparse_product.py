"""The product of two sparse matrices, whose launches cuSPARSE does not check."""

import torch

torch.manual_seed(0)
# Small whole numbers add up exactly in any order.
left, right = (torch.randint(-3, 4, (60, 60)) * (torch.rand(60, 60) < 0.1) for _ in range(2))
for a, b in [(torch.eye(4), torch.eye(4)), (left.float(), right.float())]:
    found = torch.sparse.mm(a.cuda().to_sparse(), b.cuda().to_sparse()).to_dense().cpu()
    assert found.equal(a @ b), found
print("2 products as the CPU's")
