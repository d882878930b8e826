"""Printing from a kernel."""

import triton

from snippets.pitfalls.printing import double_kernel
from triton_measured.browser.arrays import arange, empty

n, block = 6, 4
x, out = arange(10, 10 + n), empty(n)
double_kernel[(triton.cdiv(n, block),)](x, out, n, BLOCK=block, SHOW=True)
print("result:", out)
