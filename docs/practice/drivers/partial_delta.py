"""A sum over one tile, where the whole row was needed."""

import numpy as np

from snippets.pitfalls.attention.partial_delta import dq_kernel
from triton_measured.browser.arrays import empty, randn, tensor

q, k, v, d_out = (tensor(randn((rows, 16)) / 2) for rows in (16, 32, 32, 16))
lse = tensor(np.log(np.exp(q @ k.T).sum(axis=1)))
weights, d_weights = np.exp(q @ k.T - lse[:, None]), d_out @ v.T
out, dq = tensor(weights @ v), empty((16, 16))
dq_kernel[(1,)](q, k, v, out, d_out, lse, dq, 32, SIZE=16)
right = weights * (d_weights - (weights * d_weights).sum(axis=1)[:, None]) @ k
print("Triton:", dq[0, :4].round(3))
print("NumPy: ", right[0, :4].round(3))
