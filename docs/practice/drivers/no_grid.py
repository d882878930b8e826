"""A call with no grid."""

from snippets.pitfalls.errors.no_grid import kernel
from triton_measured.browser.arrays import empty_like, tensor

x = tensor([1.0, -2.0, 3.0, -4.0])
out = empty_like(x)
kernel(x, out, BLOCK=4)
print(out)
