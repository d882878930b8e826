"""A sum over one tile, where the whole row was needed."""

import torch

from snippets.pitfalls.attention.partial_delta import gradient

q, k, v, d_out = (torch.randn(n, 16, device="cuda") / 2 for n in (16, 32, 32, 16))
weights, d_weights = (q @ k.T).softmax(1), d_out @ v.T
right = weights * (d_weights - (weights * d_weights).sum(1, keepdim=True)) @ k
print("Triton: ", gradient(q, k, v, d_out)[0, :4])
print("PyTorch:", right[0, :4])
