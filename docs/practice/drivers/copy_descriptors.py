"""A copy through descriptors."""

import triton
from triton.tools.tensor_descriptor import TensorDescriptor

from snippets.basics.copy_descriptors import copy_kernel
from triton_measured.browser.arrays import arange, empty

n_rows, n_cols, block = 6, 12, 8
x = arange(n_rows * n_cols).reshape(n_rows, n_cols)
out = empty(x.shape)
x_tiles = TensorDescriptor.from_tensor(x, block_shape=[block, block])
out_tiles = TensorDescriptor.from_tensor(out, block_shape=[block, block])
grid = (triton.cdiv(n_rows, block), triton.cdiv(n_cols, block))
copy_kernel[grid](x_tiles, out_tiles, BLOCK=block)
print(out)
