"""Reductions along each axis."""

from snippets.experiments.reduce_axes import reduce_kernel
from triton_measured.browser.arrays import empty, tensor

x = tensor([[1.0, -2.0, 3.0], [-4.0, -5.0, -6.0]])
n_rows, n_cols = x.shape
maxima, sums, positives = empty(n_rows), empty(n_cols), empty(n_rows)
reduce_kernel[(1,)](x, maxima, sums, positives, n_rows, n_cols, ROWS=4, COLS=4)
print("each column's sum:   ", sums)
print("each row's positives:", positives)
print("each row's maximum:  ", maxima)
