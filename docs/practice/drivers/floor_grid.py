"""A grid that rounds down."""

from snippets.pitfalls.floor_grid import add_kernel
from triton_measured.browser.arrays import empty, ones

n = 6
x, y, out = ones(n), ones(n), empty(n)
add_kernel[(n // 4,)](x, y, out, n, BLOCK=4)
print(out)
