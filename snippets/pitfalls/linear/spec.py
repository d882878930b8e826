"""Faults of linear layers: the input that hides each one, and the input that shows it."""

import torch
import torch.nn.functional as F

from triton_measured.spec import Arguments, Case, Level, Operation, Snippet, random

FP32 = (torch.float32,)
NAN: dict[Level, str] = {"interpreted": "wrongly NaN", "gpu": "wrongly NaN"}
OFF: dict[Level, str] = {"interpreted": "off by", "gpu": "off by"}

tanh_overflow = Snippet(
    "tanh_overflow.py",
    role="wrong",
    launcher="gelu",
    operation=Operation(lambda z: F.gelu(z, approximate="tanh")),
    dtypes=FP32,
    cases=[
        Case("normal random numbers", random([256])),
        Case("ten times as large", lambda new: (new(256) * 10,), caught=NAN),
    ],
)


def by_group(x: torch.Tensor, weights: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
    parts = x.tensor_split(offsets[:-1].tolist())
    return torch.cat([rows @ weight for rows, weight in zip(parts, weights, strict=True)])


def ending_at(*ends: int) -> Arguments:
    return lambda new: (new(ends[-1], 16), new(len(ends), 16, 16), new.of(ends).int())


straddling_tile = Snippet(
    "straddling_tile.py",
    role="wrong",
    launcher="grouped_matmul",
    operation=Operation(by_group),
    dtypes=FP32,
    cases=[
        Case("whole tiles", ending_at(16, 48)),
        Case("uneven groups", ending_at(10, 48), caught=OFF),
    ],
)
