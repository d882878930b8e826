"""A row’s maximum, mean and variance."""

import triton

from snippets.basics.row_statistics import statistics_kernel
from triton_measured.browser.arrays import empty, tensor

x = tensor([[-5.0, -2.0, -8.0], [1.0, 2.0, 6.0]])
n_rows, n_cols = x.shape
largest, mean, variance = empty(n_rows), empty(n_rows), empty(n_rows)
block = triton.next_power_of_2(n_cols)
statistics_kernel[(n_rows,)](x, largest, mean, variance, n_cols, BLOCK=block)
print("maximum: ", largest, "NumPy:", x.max(axis=1))
print("mean:    ", mean, "NumPy:", x.mean(axis=1))
print("variance:", variance.round(2), "NumPy:", x.var(axis=1).round(2))
