"""An add that ignores strides."""

import triton

from snippets.pitfalls.ignored_strides import add_kernel
from triton_measured.browser.arrays import empty, tensor

y = tensor([[0.0, 1.0], [2.0, 3.0]])
x = y.T
out = empty(x.shape)
add_kernel[(triton.cdiv(x.size, 4),)](x, y, out, x.size, BLOCK=4)
print("Triton:", out.tolist())
print("NumPy: ", (x + y).tolist())
