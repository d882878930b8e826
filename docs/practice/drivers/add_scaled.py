"""Two kinds of argument."""

import torch

from snippets.compiler.add_scaled import add

n, alpha, block = 6, 2.0, 4
x = torch.arange(n, dtype=torch.float32, device="cuda")
print(add(x, torch.ones_like(x), alpha, block).tolist())
