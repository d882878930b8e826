"""Compiling for a named target, with no GPU."""

import torch

from triton_measured.spec import Case, Operation, Snippet, random

compile_offline = Snippet(
    "compile_offline.py",
    role="example",
    launcher="double",
    operation=Operation(lambda x: 2 * x),
    dtypes=(torch.float16,),
    cases=[Case("whole blocks", random([2048])), Case("a ragged tail", random([1000]))],
)
