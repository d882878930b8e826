"""A sum with a race."""

import triton

from snippets.pitfalls.lost_update import sum_kernel
from triton_measured.browser.arrays import ones, zeros

n, block = 12, 4
x, total = ones(n), zeros(1)
sum_kernel[(triton.cdiv(n, block),)](x, total, n, BLOCK=block)
print(f"a sum of {n} ones gives", total[0])
