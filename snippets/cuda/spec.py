"""CUDA beside Triton: two operations written in both, and probes of the card itself."""

from math import inf, nan
from pathlib import Path

import torch

from triton_measured.spec import Case, CudaRival, Operation, Snippet, Timed, compiled, eager, random

HERE = Path(__file__).parent
FP32 = (torch.float32,)
FACTOR = {"factor": 2.5}


def scaled(x: torch.Tensor, factor: float) -> torch.Tensor:
    return x * factor


def summed(x: torch.Tensor) -> torch.Tensor:
    return x.sum(1)


scale = Snippet(
    "scale.py",
    role="example",
    launcher="scale",
    operation=Operation(
        scaled,
        rivals={
            "CUDA C++": CudaRival(
                HERE / "scale.cu", lambda x, factor: (x.shape, (factor, x.numel()))
            ),
            "PyTorch": eager(scaled),
            "torch.compile": compiled(scaled),
        },
        useful_bytes=lambda x: 2 * x.nbytes,
        flops=lambda x: x.numel(),
    ),
    dtypes=FP32,
    cases=[
        *(Case(f"length {n}", random([n]), FACTOR) for n in (9001, 0, 1, 3, 1023, 1024, 1025)),
        Case("an unaligned address", lambda new: (new.offset(5000),), FACTOR),
        Case("infinities and NaN", lambda new: (new.of([inf, -inf, nan, 3e38, 1]),), FACTOR),
        Case("a transposed matrix", lambda new: (new.transposed(3, 5),), FACTOR, refused="x"),
    ],
    timed=[
        Timed("scale", "2²⁷ elements", random([2**27]), FACTOR, torch.float32),
        Timed("scale-ragged", "2²⁷ − 1 elements", random([2**27 - 1]), FACTOR, torch.float32),
    ],
    companions=["scale.cu"],
)

row_sum = Snippet(
    "row_sum.py",
    role="example",
    launcher="row_sum",
    operation=Operation(
        summed,
        rivals={
            "CUDA C++": CudaRival(HERE / "row_sum.cu", lambda x: (x.shape[:1], x.shape)),
            "PyTorch": eager(summed),
            "torch.compile": compiled(summed),
        },
        useful_bytes=lambda x: x.nbytes + 4 * len(x),
        flops=lambda x: x.numel(),
    ),
    dtypes=FP32,
    cases=[
        *(Case(f"{n} columns", random([12, n])) for n in (5001, 0, 1, 2, 7, 2047, 2048, 2049)),
        Case("no rows", random([0, 5])),
        Case("an unaligned address", lambda new: (new.offset(12, 1000),)),
        Case("infinities and NaN", lambda new: (new.of([[inf, 1], [inf, -inf], [nan, 0]]),)),
        Case("a transposed matrix", lambda new: (new.transposed(3, 5),), refused="x"),
    ],
    timed=[
        Timed("row-sum", "32,768 rows of 8,192", random([32768, 8192]), dtype=torch.float32),
        Timed("row-sum-ragged", "32,768 rows of 8,191", random([32768, 8191]), dtype=torch.float32),
    ],
    companions=["row_sum.cu"],
)

pack_strided = Snippet(
    "pack_strided.py",
    role="example",
    launcher="pack",
    operation=Operation(torch.clone),
    dtypes=FP32,
    cases=[
        Case("every third element", lambda new: (new(9001)[::3],)),
        Case("a stride of 1", random([1025])),
        Case("a stride of 0", lambda new: (new(1).expand(50),)),
    ],
    companions=["probes.cu"],
)
