"""Variance by cancellation."""

import triton

from snippets.pitfalls.naive_variance import variance_kernel
from triton_measured.browser.arrays import empty, tensor

x = tensor([[0.0, 1.0]]) + 10000
n_rows, n_cols = x.shape
out = empty(n_rows)
variance_kernel[(n_rows,)](x, out, n_cols, BLOCK=triton.next_power_of_2(n_cols))
print("Triton:", out)
print("NumPy: ", x.var(axis=1))
