"""Two kinds of argument."""

import triton

from snippets.compiler.add_scaled import add_kernel
from triton_measured.browser.arrays import arange, empty, ones

n, alpha, block = 6, 2.0, 4
x, y, out = arange(n), ones(n), empty(n)
add_kernel[(triton.cdiv(n, block),)](x, y, out, n, alpha, BLOCK=block)
print(out)
