"""A dot of fp32 and fp16."""

import numpy as np

from snippets.pitfalls.errors.dot_mixed_dtypes import broken_kernel
from triton_measured.browser.arrays import empty_like, ones

a, b = ones((16, 16), np.float16), ones((16, 16), np.float16)
out = empty_like(a)
broken_kernel[(1,)](a, b, out)
print(out[0, 0])
