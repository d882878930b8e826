"""A fault of serving kernels: the sequence that hides it, and the one that shows it."""

import torch
import torch.nn.functional as F

from triton_measured.spec import Arguments, Case, Operation, Snippet


def attended(scores: torch.Tensor, values: torch.Tensor, sink: float, part: int) -> torch.Tensor:
    return F.pad(scores, (0, 1), value=sink).softmax(0)[:-1] @ values


def keys(length: int) -> Arguments:
    return lambda new: (new(length), new(length).abs(), 3.0, 16)


repeated_sink = Snippet(
    "repeated_sink.py",
    role="wrong",
    launcher="attend",
    operation=Operation(attended),
    dtypes=(torch.float32,),
    cases=[
        Case("one part", keys(13)),
        Case("three parts", keys(40), caught={"interpreted": "off by", "gpu": "off by"}),
    ],
)
