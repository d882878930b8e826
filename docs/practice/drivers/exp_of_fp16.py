"""An exponential in fp16."""

import numpy as np

from snippets.pitfalls.errors.exp_of_fp16 import broken_kernel
from triton_measured.browser.arrays import empty_like, tensor

x = tensor([0.0, 1.0, 2.0, 3.0], np.float16)
out = empty_like(x)
broken_kernel[(1,)](x, out, BLOCK=4)
print(out)
