"""An autotuned sum, called twice."""

import triton

from snippets.pitfalls.autotune_atomics import sum_kernel
from triton_measured.browser.arrays import ones, zeros

n = 4
for call in ("first", "second"):
    total = zeros(1)
    sum_kernel[lambda config: (triton.cdiv(n, config["BLOCK"]),)](ones(n), total, n)
    print(f"{call} call: a sum of {n} ones gives", total[0])
