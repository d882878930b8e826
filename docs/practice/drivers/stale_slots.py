"""Unused slots that spoil an average."""

import numpy as np

from snippets.pitfalls.decode.stale_slots import page_kernel
from triton_measured.browser.arrays import empty, tensor

values = tensor([[1.0, 2.0], [3.0, 4.0], [np.nan, 9.0], [9.0, 9.0]])
scores, out = tensor([0.0, 0.0, 0.0, 0.0]), empty(2)
page_kernel[(1,)](scores, values, out, 2, S=4, D=2)
print("Triton:", out)
print("NumPy: ", values[:2].mean(axis=0))
