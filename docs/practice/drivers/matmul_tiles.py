"""Matrix multiplication in tiles."""

import numpy as np
import triton

from snippets.matmul.matmul_tiles import matmul_kernel
from triton_measured.browser.arrays import empty, randn

M, N, K, block = 24, 20, 40, 16
a, b, c = randn((M, K)), randn((K, N)), empty((M, N))
grid = (triton.cdiv(M, block) * triton.cdiv(N, block),)
matmul_kernel[grid](a, b, c, M, N, K, BLOCK_M=block, BLOCK_N=block, BLOCK_K=block)
print("matches NumPy:", np.allclose(c, a @ b, atol=1e-4))
