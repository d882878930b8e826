"""The program that the lesson on profiling examines."""

import torch
from torch import Tensor

from triton_measured.spec import Arguments, Case, Operation, Snippet


def reference(x: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    return torch.tanh((x - mean) / std).to(x.dtype)


def with_statistics(rows: int, width: int, dtype: torch.dtype) -> Arguments:
    return lambda new: (new(rows, width), new(width).to(dtype), (new(width).abs() + 0.5).to(dtype))


network = Snippet(
    "network.py",
    role="example",
    launcher="squash",
    operation=Operation(reference),
    dtypes=[torch.bfloat16, torch.float16],
    cases=[
        Case("ragged tiles", with_statistics(11, 300, torch.float32)),
        Case("float64 statistics", with_statistics(11, 300, torch.float64), compiled=True),
    ],
)
