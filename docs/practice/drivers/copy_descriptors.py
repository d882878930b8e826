"""A copy through descriptors."""

import torch

from snippets.basics.copy_descriptors import copy

n_rows, n_cols, block = 6, 12, 8
x = torch.arange(n_rows * n_cols, device="cuda").view(n_rows, n_cols).float()
print(copy(x, block))
