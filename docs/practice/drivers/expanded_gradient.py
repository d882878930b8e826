"""A gradient with a stride of 0."""

import torch

from snippets.pitfalls.expanded_gradient import launch

upstream = torch.ones(1, device="cuda").expand(4)  # what autograd hands back for a sum
print("strides:", upstream.stride())
print(launch(upstream).tolist())
