"""Softmax without the maximum."""

import triton

from snippets.pitfalls.no_maximum import softmax_kernel
from triton_measured.browser.arrays import empty, tensor

x = tensor([[1.0, 2.0, 3.0], [101.0, 102.0, 103.0]])
n_rows, n_cols = x.shape
out = empty(x.shape)
softmax_kernel[(n_rows,)](x, out, n_cols, BLOCK=triton.next_power_of_2(n_cols))
print(out.round(3))
