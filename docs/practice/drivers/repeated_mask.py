"""Dropout with one mask for all blocks."""

from snippets.pitfalls.training.repeated_mask import dropout_kernel
from triton_measured.browser.arrays import empty_like, ones

x = ones(96)
y = empty_like(x)
dropout_kernel[(3,)](x, y, len(x), 0.5, 1, BLOCK=32)
for block in y.reshape(3, 32):
    print("".join("#" if value else "." for value in block))
