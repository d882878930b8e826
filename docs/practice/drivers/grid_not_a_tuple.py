"""A grid that is a number."""

from snippets.pitfalls.errors.grid_not_a_tuple import kernel
from triton_measured.browser.arrays import arange, empty_like

x = arange(8).reshape(2, 4)
out = empty_like(x)
kernel[2](x, out, COLS=4)
print(out)
