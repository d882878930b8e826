"""A copy in tiles, through strides."""

import triton

from snippets.basics.copy_tiles import copy_kernel
from triton_measured.browser.arrays import arange, empty

x = arange(30).reshape(5, 6).T
n_rows, n_cols = x.shape
out = empty(x.shape)
block = 4
grid = (triton.cdiv(n_rows, block), triton.cdiv(n_cols, block))
copy_kernel[grid](x, out, n_rows, n_cols, *x.stride(), BLOCK=block)
print("strides:", x.stride())
print(out)
