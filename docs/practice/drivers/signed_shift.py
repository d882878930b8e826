"""A shift that brings in the sign."""

import numpy as np

from snippets.pitfalls.quantised.signed_shift import unpack_kernel
from triton_measured.browser.arrays import empty, ones, tensor

word, weights = np.uint32(0xFEDCBA98), empty(8)
unpack_kernel[(1,)](tensor(np.array([word]).astype(np.int32)), ones(1), weights)
print("Triton:", weights)
print("NumPy: ", (word >> np.arange(0, 32, 4) & 15) - 8.0)
