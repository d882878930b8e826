"""A fault of padded gathers: the input that hides it, and the input that shows it."""

import torch

from triton_measured.spec import Arguments, Case, Operation, Snippet


def reference(x: torch.Tensor, picks: torch.Tensor, top_k: int) -> torch.Tensor:
    return x[picks // top_k].where(picks[..., None] >= 0, 0.0).sum(1)


def padded(top_k: int) -> Arguments:
    return lambda new: (new(6, 8), new.of([[0, 2, 3, 5], [1, 4, -1, -1]]).long(), top_k)


padding_as_token = Snippet(
    "padding_as_token.py",
    role="wrong",
    launcher="strip_sums",
    operation=Operation(reference),
    dtypes=(torch.float32,),
    cases=[
        Case("one pick for each token", padded(1)),
        Case("two picks", padded(2), caught={"interpreted": "off by", "gpu": "off by"}),
    ],
)
