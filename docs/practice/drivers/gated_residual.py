"""Four operations in one kernel."""

import numpy as np
import triton

from snippets.experiments.gated_residual import gated_kernel
from triton_measured.browser.arrays import empty, randn

n, block = 12, 8
x, gate, residual = randn(n), randn(n), randn(n)
out = empty(n)
gated_kernel[(triton.cdiv(n, block),)](x, gate, residual, out, n, BLOCK=block)
expected = x / (1 + np.exp(-x)) * gate + residual
print("matches NumPy:", np.allclose(out, expected, atol=1e-6))
