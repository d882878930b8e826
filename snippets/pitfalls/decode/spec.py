"""A fault of decoding kernels: the cache that hides it, and the cache that shows it."""

from math import nan

import torch

from triton_measured.spec import Arguments, Case, Inputs, Operation, Snippet


def attended(scores: torch.Tensor, values: torch.Tensor, length: int) -> torch.Tensor:
    return scores[:length].softmax(0) @ values[:length]


def page_with(leftover: float) -> Arguments:
    def arguments(new: Inputs) -> tuple[torch.Tensor, torch.Tensor, int]:
        values = new(16, 8)
        values[11:] = leftover
        return new(16), values, 11

    return arguments


stale_slots = Snippet(
    "stale_slots.py",
    role="wrong",
    launcher="attend",
    operation=Operation(attended),
    dtypes=(torch.float32,),
    cases=[
        Case("a cache of zeros", page_with(0)),
        Case("NaN in unused slots", page_with(nan), caught={"interpreted": "NaN", "gpu": "NaN"}),
    ],
)
