"""An index far outside its tensor."""

from snippets.pitfalls.errors.illegal_access import broken_kernel
from triton_measured.browser.arrays import arange, empty, tensor

x, index = arange(10, 18), tensor([0, 3, 2**30, 7])
out = empty(4)
broken_kernel[(1,)](x, index, out, x.size, BLOCK=4)
print(out)
