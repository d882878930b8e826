"""Each program signs its block."""

import triton

from snippets.basics.program_ids import sign_kernel
from triton_measured.browser.arrays import empty

n, block = 10, 4
out = empty(n)  # full of NaN, so that what is never written shows
grid = (triton.cdiv(n, block),)
sign_kernel[grid](out, n, BLOCK=block)
print(out)
