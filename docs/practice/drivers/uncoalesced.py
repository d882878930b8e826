"""The shape of a tile."""

import numpy as np
import triton

from snippets.pitfalls.uncoalesced import double_kernel
from triton_measured.browser.arrays import arange, empty

n = 8
x, out = arange(n * n).reshape(n, n), empty((n, n))
height, width = 8, 1
grid = (triton.cdiv(n, height), triton.cdiv(n, width))
double_kernel[grid](x, out, x.stride(0), n, n, HEIGHT=height, WIDTH=width)
print("matches NumPy:", np.array_equal(out, 2 * x))
