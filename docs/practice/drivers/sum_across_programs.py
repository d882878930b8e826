"""A sum across programs, two ways."""

import torch

from snippets.experiments.sum_across_programs import sum_by_atomics, sum_in_two_stages

BLOCK = 4  # in place of 1,024, so that a short vector needs several programs
x = torch.arange(14.0, device="cuda")
print("by atomics:   ", sum_by_atomics(x).item())
print("in two stages:", sum_in_two_stages(x).item())
