"""A block stored to one pointer."""

from snippets.pitfalls.errors.block_to_one_pointer import broken_kernel
from triton_measured.browser.arrays import empty_like, tensor

x = tensor([1.0, -2.0, 3.0, -4.0])
out = empty_like(x)
broken_kernel[(1,)](x, out, BLOCK=4)
print(out)
