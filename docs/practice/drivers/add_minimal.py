"""Vector add."""

import torch

from snippets.vector_add.add_minimal import add

n, block = 13, 4
x = torch.arange(n, dtype=torch.float32, device="cuda")
y = torch.full_like(x, 10)
out = add(x, y, block)
print(out.tolist())
print("matches PyTorch:", torch.equal(out, x + y))
