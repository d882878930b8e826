"""Padding that wins a maximum."""

import numpy as np

from snippets.pitfalls.training.padding_wins import pool_kernel
from triton_measured.browser.arrays import empty, ones, tensor

products = tensor([[2.0, -3.0], [-1.0, -2.0], [0.0, 0.0], [0.0, 0.0]])
mask, bias, scores = tensor([True, True, False, False]), ones(2), empty(2)
pool_kernel[(1,)](products, bias, mask, scores, S=4, V=2)
print("Triton:", scores.round(3))
print("NumPy: ", np.log1p(np.maximum(products[:2] + bias, 0)).max(axis=0).round(3))
