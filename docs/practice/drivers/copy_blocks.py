"""A copy in blocks."""

import triton

from snippets.basics.copy_blocks import copy_kernel
from triton_measured.browser.arrays import arange, empty

n, block = 13, 4
x = arange(n)
out = empty(n)  # full of NaN, so that what is never written shows
grid = (triton.cdiv(n, block),)
copy_kernel[grid](x, out, n, BLOCK=block)
print(out)
