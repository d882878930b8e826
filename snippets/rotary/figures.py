"""What the pages show of these snippets and that needs no GPU."""

from types import ModuleType

import torch

from triton_measured.spec import (
    Recording,
    variants,
)


def one_head(module: ModuleType, pairing: str) -> None:
    """Two texts packed into one row of six tokens. Strides of 0 stand for the batch and head."""
    x, cos, sin = torch.ones(6, 8), torch.ones(7, 4), torch.ones(7, 4)
    module.rotary_kernel[(3,)](
        x, cos, sin, torch.tensor([0, 1, 2, 3, 0, 1]), torch.empty(6, 8),
        (0, 0, 8, 1), cos.stride(), sin.stride(), (0, 1), 1, 6, 7,
        D=8, PAIRS=4, INTERLEAVED=pairing == "interleaved", INVERSE=False,
        BLOCK_TOKENS=2, BLOCK_PAIRS=4, BLOCK_REST=1,
    )  # fmt: skip


packed_picture = Recording(
    "rotary.py",
    "packed",
    "interpreted",
    variants(
        one_head,
        {"Pairing": ("halves", "interleaved")},
        only=["x_ptr", "cos_ptr", "y_ptr"],
    ),
)
