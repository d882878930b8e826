"""An add with no mask."""

import torch

from snippets.pitfalls.missing_mask import add

n = 6
x = torch.ones(n, device="cuda")
print(add(x, x).tolist())
