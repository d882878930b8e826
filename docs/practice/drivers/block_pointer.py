"""A block pointer."""

from snippets.pitfalls.errors.block_pointer import broken_kernel
from triton_measured.browser.arrays import arange, empty_like

x = arange(6)
out = empty_like(x)
broken_kernel[(1,)](x, out, x.size, BLOCK=8)
print(out)
