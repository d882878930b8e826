"""Examples for the lessons on numerical error, fusion and timing, and what they measure."""

import torch
from torch.nn import functional

from triton_measured.spec import Case, Operation, Snippet, Timed, compiled, eager, random

FP32 = (torch.float32,)


# Reductions

reduce_axes = Snippet(
    "reduce_axes.py",
    role="example",
    launcher="reduce",
    operation=Operation(lambda x: (x.amax(1), x.sum(0), x.relu().sum(1))),
    dtypes=FP32,
    cases=[
        Case("a ragged tile", random([5, 13])),
        Case("all negative", lambda new: (-new(3, 6).abs(),)),
    ],
)


sums = Snippet(
    "sum_across_programs.py",
    role="example",
    launcher="both_sums",
    operation=Operation(lambda x: (x.sum(), x.sum())),
    dtypes=FP32,
    cases=[
        Case("five programs", lambda new: (new(5000).abs(),)),
        Case("one element", random([1])),
    ],
)


# Precision


def wide_product(a: torch.Tensor, b: torch.Tensor, precision: str | None = None) -> torch.Tensor:
    dtype = torch.promote_types(a.dtype, torch.float32)
    return a.to(dtype) @ b.to(dtype)


dot_precision = Snippet(
    "dot_precision.py",
    role="example",
    launcher="product",
    operation=Operation(wide_product, bound="compute"),
    cases=[
        Case("ieee", random([70, 50], [50, 30]), {"precision": "ieee"}, dtypes=FP32),
        Case("tf32, by default", random([80, 48], [48, 32]), dtypes=FP32, rounding=2**-9),
        Case("half precision", random([80, 48], [48, 32]), dtypes=[torch.float16]),
    ],
)


exponentials = Snippet(
    "two_exponentials.py",
    role="example",
    launcher="exp",
    operation=Operation(lambda x, precise=False: x.exp()),
    dtypes=FP32,
    cases=[
        Case("tl.exp", random([2048])),
        Case("a ragged length", random([1025])),
        Case("libdevice", random([2048]), {"precise": True}, gpu_only=True),
    ],
)


# Fusion


def gated(x: torch.Tensor, gate: torch.Tensor, residual: torch.Tensor) -> torch.Tensor:
    return x * torch.sigmoid(x) * gate + residual


def gated_in_two(x: torch.Tensor, gate: torch.Tensor, residual: torch.Tensor) -> torch.Tensor:
    return torch.addcmul(residual, functional.silu(x), gate)


gated_residual = Snippet(
    "gated_residual.py",
    role="example",
    launcher="fused",
    operation=Operation(
        gated,
        rivals={
            "PyTorch": eager(gated_in_two),
            "torch.compile": compiled(gated),
            "PyTorch, composed": eager(gated),
        },
        useful_bytes=lambda x, gate, residual: 4 * x.nbytes,
    ),
    cases=[Case("a ragged length", random([2500], [2500], [2500]))],
    timed=[Timed("gated", "2²⁷ elements", random([2**27], [2**27], [2**27]))],
)


def one_multiply_at_a_time(x: torch.Tensor, factor: float, steps: int) -> torch.Tensor:
    for _ in range(steps):
        x = x * factor
    return x


repeated_multiply = Snippet(
    "repeated_multiply.py",
    role="example",
    launcher="multiply",
    operation=Operation(one_multiply_at_a_time),
    dtypes=FP32,
    cases=[Case("five steps", lambda new: (new(1500), 1.25, 5))],
)


streamed_attention = Snippet(
    "streamed_attention.py",
    role="example",
    launcher="attention",
    operation=Operation(lambda q, k, v: (q @ k.T / q.shape[1] ** 0.5).softmax(-1) @ v),
    dtypes=FP32,
    cases=[
        Case("a ragged last block", random([5, 16], [100, 16], [100, 16])),
        Case("less than a block", random([2, 16], [3, 16], [3, 16])),
    ],
)


# Timing

stopwatch = Snippet(
    "stopwatch.py",
    role="example",
    launcher="double",
    operation=Operation(lambda x: x * 2),
    cases=[Case("a ragged length", random([1025]))],
)
