"""An add with no mask."""

import triton

from snippets.pitfalls.missing_mask import add_kernel
from triton_measured.browser.arrays import empty, ones

n = 6
x, y, out = ones(n), ones(n), empty(n)
add_kernel[(triton.cdiv(n, 4),)](x, y, out, n, BLOCK=4)
print(out)
