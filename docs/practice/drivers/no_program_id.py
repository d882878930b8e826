"""A copy with no program id."""

import triton

from snippets.pitfalls.no_program_id import copy_kernel
from triton_measured.browser.arrays import arange, empty

n = 10
x, out = arange(n), empty(n)
copy_kernel[(triton.cdiv(n, 4),)](x, out, n, BLOCK=4)
print(out)
