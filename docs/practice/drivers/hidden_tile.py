"""A window that hides a whole tile."""

import numpy as np

from snippets.pitfalls.attention.hidden_tile import window_kernel
from triton_measured.browser.arrays import empty, ones

x, out = ones((32, 16)), empty((32, 16))
window_kernel[(2,)](x, x, x, out, 12, D=16, BLOCK=16)
print("queries that give NaN:", np.flatnonzero(np.isnan(out[:, 0])))
