"""Row scales that land on the columns."""

from snippets.pitfalls.quantised.scale_across import rescale_kernel
from triton_measured.browser.arrays import empty, ones, tensor

total, scale_a, scale_b, c = ones((2, 2)), tensor([3.0, 5.0]), ones(2), empty((2, 2))
rescale_kernel[(1,)](total, scale_a, scale_b, c, BLOCK=2)
print("Triton:", c.tolist())
print("NumPy: ", (total * scale_a[:, None] * scale_b).tolist())
