"""Squares in fp16."""

import numpy as np
import triton

from snippets.pitfalls.fp16_overflow import squares_kernel
from triton_measured.browser.arrays import empty, tensor

x = tensor([[128.0, 0.0], [256.0, 0.0]], np.float16)
n_rows, n_cols = x.shape
out = empty(n_rows)
squares_kernel[(n_rows,)](x, out, n_cols, BLOCK=triton.next_power_of_2(n_cols))
print("Triton:       ", out)
print("NumPy in fp32:", np.square(x, dtype=np.float32).sum(axis=1))
