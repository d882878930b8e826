"""A tanh that overflows."""

import numpy as np

from snippets.pitfalls.linear.tanh_overflow import gelu_kernel
from triton_measured.browser.arrays import empty, tensor

z, y = tensor([-1.0, 1.0, 10.0, 11.0]), empty(4)
gelu_kernel[(1,)](z, y, N=4)
print("Triton:", y.round(3))
print(
    "NumPy: ", (0.5 * z * (1 + np.tanh(0.7978845608 * (z + 0.044715 * z**3)))).round(3)
)
