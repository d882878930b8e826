"""Vector add."""

import numpy as np
import triton

from snippets.vector_add.add_minimal import add_kernel
from triton_measured.browser.arrays import arange, empty, full

n, block = 13, 4
x, y = arange(n), full(n, 10)
out = empty(n)  # full of NaN, so that what is never written shows
grid = (triton.cdiv(n, block),)
add_kernel[grid](x, y, out, n, BLOCK=block)
print(out)
print("matches NumPy:", np.array_equal(out, x + y))
