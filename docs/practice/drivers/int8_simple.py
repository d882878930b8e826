"""A layer whose weights are the identity, so that its output is the rounded input"""

import torch

from snippets.int8_linear.int8_simple import int8_linear

x = torch.tensor([[0.3, -0.7, 0.2, 1.0], [0.3, -0.7, 0.2, 2.0]], device="cuda")
identity = [[int(row == col) for col in range(4)] for row in range(4)]
codes = torch.tensor(identity, dtype=torch.int8, device="cuda")
y = int8_linear(x, codes, torch.ones(4, device="cuda"), block=32)
for row in y.tolist():
    print([round(value, 3) for value in row])
