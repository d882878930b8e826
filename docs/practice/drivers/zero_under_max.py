"""Zero under a maximum."""

import triton

from snippets.pitfalls.zero_under_max import max_kernel
from triton_measured.browser.arrays import empty, tensor

x = tensor([[-3.0, 1.0, -2.0], [-3.0, -1.0, -2.0]])
n_rows, n_cols = x.shape
out = empty(n_rows)
max_kernel[(n_rows,)](x, out, n_cols, BLOCK=triton.next_power_of_2(n_cols))
print("Triton:", out)
print("NumPy: ", x.max(axis=1))
