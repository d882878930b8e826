"""A product with no mask along K."""

import triton

from snippets.pitfalls.unmasked_k import matmul_kernel
from triton_measured.browser.arrays import empty, ones

M, N, K = 4, 4, 20
a, b, c = ones((M, K)), ones((K, N)), empty((M, N))
matmul_kernel[(triton.cdiv(M, 16), triton.cdiv(N, 16))](a, b, c, M, N, K, BLOCK=16)
print(f"a sum of {K} ones gives", c[0, 0])
