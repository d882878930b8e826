"""Zero under an exponential."""

import triton

from snippets.pitfalls.zero_padding import softmax_kernel
from triton_measured.browser.arrays import empty, tensor

x = tensor([[0.0, 0.0, 0.0], [-9.0, -9.0, -9.0]])
n_rows, n_cols = x.shape
out = empty(x.shape)
softmax_kernel[(n_rows,)](x, out, n_cols, BLOCK=triton.next_power_of_2(n_cols))
print(out.round(3))
print("each row adds up to", out.sum(axis=1).round(3))
