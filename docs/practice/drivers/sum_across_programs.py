"""A sum across programs, two ways."""

import triton

from snippets.experiments.sum_across_programs import atomic_kernel, partial_kernel
from triton_measured.browser.arrays import arange, empty, zeros

n, block = 14, 4
x = arange(n)
programs = triton.cdiv(n, block)

total = zeros(1)
atomic_kernel[(programs,)](x, total, n, BLOCK=block)
print("by atomics:", total)

partials = empty(programs)
partial_kernel[(programs,)](x, partials, n, BLOCK=block)
print("in two stages:", partials, "adds up to", partials.sum())
