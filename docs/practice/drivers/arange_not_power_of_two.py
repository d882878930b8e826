"""A block of six."""

from snippets.pitfalls.errors.arange_not_power_of_two import kernel
from triton_measured.browser.arrays import arange, empty_like

x = arange(6)
out = empty_like(x)
kernel[(1,)](x, out, x.size, BLOCK=6)
print(out)
