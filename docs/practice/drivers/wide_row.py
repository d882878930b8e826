"""A row wider than the block."""

from snippets.pitfalls.wide_row import max_kernel
from triton_measured.browser.arrays import arange, empty

x = arange(24).reshape(2, 12)
n_rows, n_cols = x.shape
out = empty(n_rows)
max_kernel[(n_rows,)](x, out, n_cols, BLOCK=8)
print("Triton:", out)
print("NumPy: ", x.max(axis=1))
