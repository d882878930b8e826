"""A gradient with a stride of 0."""

import numpy as np

from snippets.pitfalls.expanded_gradient import double_kernel
from triton_measured.browser.arrays import empty, ones

n = 4
gradient = np.broadcast_to(ones(1), n, subok=True)  # what autograd hands back for a sum
out = empty(n)
double_kernel[(1,)](gradient, out, n, BLOCK=4)
print("strides:", gradient.stride())
print(out)
