"""A sum with a race."""

import torch

from snippets.pitfalls.lost_update import vector_sum

x = torch.ones(384, device="cuda")
print(f"a sum of {len(x)} ones gives {vector_sum(x):.0f}")
