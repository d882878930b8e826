"""A copy in tiles, through strides."""

import torch

from snippets.basics.copy_tiles import copy

x = torch.arange(30.0, device="cuda").view(5, 6).T
print("strides:", x.stride())
print(copy(x, block=4))
