"""FlashAttention, for one head."""

import numpy as np

from snippets.attention.attention_one_pass import attention_kernel
from triton_measured.browser.arrays import empty, randn

N, D, block = 48, 16, 16
q, k, v, out = randn((N, D)), randn((N, D)), randn((N, D)), empty((N, D))
attention_kernel[(N // block, 1)](q, k, v, out, N, D**-0.5, D=D, BLOCK=block)
weights = np.exp(q @ k.T * D**-0.5)
print(
    "largest error:",
    f"{np.abs(out - weights @ v / weights.sum(axis=1)[:, None]).max():.3f}",
)
