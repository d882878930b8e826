"""Softmax, one row for each program."""

import triton

from snippets.softmax.softmax_row import softmax_kernel
from triton_measured.browser.arrays import empty, randn

n_rows, n_cols = 3, 6
x = randn((n_rows, n_cols))
out = empty(x.shape)
softmax_kernel[(n_rows,)](x, out, n_cols, BLOCK=triton.next_power_of_2(n_cols))
print(out.round(3))
print("each row adds up to", out.sum(axis=1).round(3))
