"""Matrix multiplication in tiles."""

import torch

from snippets.matmul.matmul_tiles import matmul

M, N, K = 24, 20, 40
a = torch.randn(M, K, dtype=torch.float16, device="cuda")
b = torch.randn(K, N, dtype=torch.float16, device="cuda")
c = matmul(a, b, block=16)
print("matches PyTorch:", torch.allclose(c, a @ b, rtol=2e-3, atol=1e-3))
