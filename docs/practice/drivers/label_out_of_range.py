"""A label out of range."""

import torch

from snippets.pitfalls.label_out_of_range import loss

log_probs = torch.tensor([[-0.5, -1.5, -2.0], [-0.25, -2.0, -2.5]], device="cuda")
labels = torch.tensor([3, 1], device="cuda")
print(loss(log_probs, labels).tolist())
