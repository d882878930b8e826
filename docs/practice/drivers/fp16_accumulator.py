"""A product added up in fp16."""

import numpy as np

from snippets.pitfalls.fp16_accumulator import matmul_kernel
from triton_measured.browser.arrays import empty, full, ones

K = 1024
a, b = full((1, K), 1 + 1 / 64, np.float16), ones((K, 1), np.float16)
c = empty((1, 1), np.float16)
matmul_kernel[(1, 1)](a, b, c, 1, 1, K, BLOCK=16)
print("Triton:", c.item())
print("exact: ", K * (1 + 1 / 64))
