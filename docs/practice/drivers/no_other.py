"""A maximum with no filler."""

import triton

from snippets.pitfalls.no_other import max_kernel
from triton_measured.browser.arrays import empty, tensor

x = tensor([[5.0, 4.0, 6.0], [-5.0, -4.0, -6.0]])
n_rows, n_cols = x.shape
out = empty(n_rows)
max_kernel[(n_rows,)](x, out, n_cols, BLOCK=triton.next_power_of_2(n_cols))
print("Triton:", out)
print("NumPy: ", x.max(axis=1))
