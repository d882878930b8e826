"""The small examples of the first lessons on the programming model."""

import torch
import triton

from triton_measured.spec import (
    Arguments,
    Case,
    Operation,
    Snippet,
    in_every_layout,
    random,
)

FP32 = (torch.float32,)
COPY = Operation(torch.clone)


program_ids = Snippet(
    "program_ids.py",
    role="example",
    launcher="sign",
    operation=Operation(lambda x: (torch.arange(len(x), device=x.device) // 4).to(x.dtype)),
    dtypes=FP32,
    cases=[Case(f"length {n}", random([n])) for n in (10, 8, 3)],
)

copy_blocks = Snippet(
    "copy_blocks.py",
    role="example",
    launcher="copy",
    operation=COPY,
    dtypes=FP32,
    cases=[Case(f"length {n}", random([n])) for n in (2500, 0, 1023, 1024, 1025)],
)


def lookup(table: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    exists = (ids >= 0) & (ids < len(table))
    return torch.where(exists[:, None], table[ids.clamp(0, len(table) - 1)], 0)


def table_and(*ids: int) -> Arguments:
    return lambda new: (new(5, 6), torch.tensor(ids, device=new.device))


lookup_rows = Snippet(
    "lookup_rows.py",
    role="example",
    launcher="lookup",
    operation=Operation(lookup),
    dtypes=FP32,
    cases=[
        Case("repeated rows", table_and(3, 0, 4, 3)),
        Case("no such rows", table_and(-1, 2, 5, 2**40)),
    ],
)

copy_tiles = Snippet(
    "copy_tiles.py",
    role="example",
    launcher="copy",
    operation=COPY,
    dtypes=FP32,
    cases=[Case("ragged tiles", random([33, 70])), *in_every_layout(x=(33, 70))],
)

copy_descriptors = Snippet(
    "copy_descriptors.py",
    role="example",
    launcher="copy",
    operation=COPY,
    dtypes=FP32,
    cases=[Case("ragged tiles", random([33, 72])), Case("whole tiles", random([64, 32]))],
)


def pad(x: torch.Tensor, filler: float) -> torch.Tensor:
    return torch.nn.functional.pad(x, (0, triton.next_power_of_2(len(x)) - len(x)), value=filler)


masked_lanes = Snippet(
    "masked_lanes.py",
    role="example",
    launcher="pad",
    operation=Operation(pad),
    dtypes=FP32,
    cases=[Case(f"length {n}", lambda new, n=n: (new(n), 9.0)) for n in (5, 8)],  # type: ignore[misc]
)

row_statistics = Snippet(
    "row_statistics.py",
    role="example",
    launcher="statistics",
    operation=Operation(lambda x: (x.amax(-1), x.mean(-1), x.var(-1, correction=0))),
    dtypes=FP32,
    cases=[
        Case("all negative", lambda new: (new(16, 50) - 20,)),
        Case("a power of two", lambda new: (new(16, 64) + 3,)),
    ],
)
