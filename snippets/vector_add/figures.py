"""What the pages show of these snippets and that needs no GPU."""

import torch

from triton_measured.spec import (
    Recording,
    variants,
)

blocks_picture = Recording(
    "add_minimal.py",
    "blocks",
    "interpreted",
    variants(
        lambda module, n, block: module.add(torch.ones(n), torch.ones(n), block),
        {"Length": (13, 16, 17), "Block": (4, 8, 16)},
    ),
)
