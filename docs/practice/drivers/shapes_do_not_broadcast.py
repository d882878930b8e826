"""Rows and columns on one axis."""

from snippets.pitfalls.errors.shapes_do_not_broadcast import broken_kernel
from triton_measured.browser.arrays import arange, empty_like

x = arange(8).reshape(2, 4)
out = empty_like(x)
broken_kernel[(1,)](x, out, ROWS=2, COLS=4)
print(out)
