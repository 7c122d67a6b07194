"""f16 attention on the back end that PyTorch chooses."""

import torch
from _attention import check

share = check(None, torch.float16, (1, 1, 40, 64), causal=False)
print(f"forward and backward, within {share:.0%} of the tolerance")
