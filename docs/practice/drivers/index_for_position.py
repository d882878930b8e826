"""An index taken for a position."""

import numpy as np

from snippets.pitfalls.training.index_for_position import rotary_kernel
from triton_measured.browser.arrays import empty, tensor

angles = [[0.0], [0.5], [1.0], [1.5]]
cos, sin = tensor(np.cos(angles), np.float32), tensor(np.sin(angles), np.float32)
x, y = tensor([[1.0, 0.0]]), empty((1, 2))  # one token, which stands at position 3
rotary_kernel[(1,)](x, cos, sin, y, PAIRS=1)
print("Triton:", y[0].round(3))
print("right: ", np.round([np.cos(1.5), np.sin(1.5)], 3))
