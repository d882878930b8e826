"""Softmax, one row for each program."""

import torch

from snippets.softmax.softmax_row import softmax

out = softmax(torch.randn(3, 6, device="cuda"))
print(out)
print("each row adds up to", out.sum(dim=1))
