"""Three values, under two keys."""

import torch

from snippets.linear_attention.delta_recurrent import gated_delta_rule

a, b = [1.0] + [0.0] * 15, [0.0, 1.0] + [0.0] * 14
keys = torch.tensor([[[a], [b], [a]]], device="cuda")
values = torch.tensor([[[[x] * 16] for x in (8.0, 4.0, 1.0)]], device="cuda")
g, beta = (
    torch.full((1, 3, 1), 0.5, device="cuda").log(),
    torch.ones(1, 3, 1, device="cuda"),
)
out, state = gated_delta_rule(4 * keys, keys, values, g, beta)  # the scale is 1/4
print("read back:", [round(x, 2) for x in out[0, :, 0, 0].tolist()])
