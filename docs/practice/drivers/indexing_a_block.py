"""Indexing a block."""

from snippets.pitfalls.errors.indexing_a_block import broken_kernel
from triton_measured.browser.arrays import empty_like, tensor

x = tensor([1.0, -2.0, 3.0, -4.0])
out = empty_like(x)
broken_kernel[(1,)](x, out, BLOCK=4)
print(out)
