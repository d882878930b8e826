"""A block of 2²¹ elements."""

from snippets.pitfalls.errors.block_too_large import kernel
from triton_measured.browser.arrays import empty_like, tensor

x = tensor([1.0, -2.0, 3.0, -4.0])
out = empty_like(x)
kernel[(1,)](x, out, x.size, BLOCK=2**21)
print(out)
