"""Small kernels to look inside: what they compile to, and what compiling and tuning cost."""

import torch

from triton_measured.spec import Case, Operation, Snippet, random

FP32 = (torch.float32,)


add_scaled = Snippet(
    "add_scaled.py",
    role="example",
    launcher="add",
    operation=Operation(lambda x, y: x + 2 * y),
    dtypes=(torch.float32, torch.float16),
    cases=[
        Case("a multiple of 16", random([1040], [1040])),
        Case("a ragged length", random([1025], [1025]), dtypes=FP32),
    ],
)


softmax_warps = Snippet(
    "softmax_warps.py",
    role="example",
    launcher="softmax",
    operation=Operation(lambda x: x.softmax(-1)),
    dtypes=FP32,
    cases=[Case("rows short of a block", random([4, 496]))],
)


tuned_product = Snippet(
    "tuned_product.py",
    role="example",
    launcher="product",
    operation=Operation(torch.matmul),
    dtypes=(torch.float16,),
    cases=[Case("partial tiles", random([80, 144], [144, 112]))],
)

swap_neighbours = Snippet(
    "swap_neighbours.py",
    role="example",
    launcher="swap",
    operation=Operation(lambda x, way="plain": x.view(-1, 2).flip(1).flatten()),
    dtypes=FP32,
    cases=[
        Case("plain", random([302])),
        Case("inline assembly", random([302]), {"way": "assembly"}, gpu_only=True),
        Case("Gluon", random([302]), {"way": "gluon"}, gpu_only=True),
    ],
)
