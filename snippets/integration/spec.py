"""Four ways to put one kernel into PyTorch, and what each costs."""

from math import inf, nan

import torch

from triton_measured.spec import (
    Case,
    Operation,
    Snippet,
    Timed,
    compiled,
    eager,
    in_every_layout,
    random,
    with_upstream_layouts,
)


def reference(x: torch.Tensor) -> torch.Tensor:
    return x.relu().square()


SQUARED_RELU = Operation(
    reference,
    rivals={"PyTorch": eager(reference), "torch.compile": compiled(reference)},
    useful_bytes=lambda x: 2 * x.nbytes,
)
CASES = [
    *(Case(f"shape {s}", random(s)) for s in ((33, 100), (), (0, 5), (1023,), (1025,))),
    Case("infinities and NaN", lambda new: (new.of([inf, -inf, nan, 2]),), forward_only=True),
    *in_every_layout(x=(33, 100)),
    *with_upstream_layouts(random([33, 100])),
]
TIMED = [
    Timed("squared-relu-small", "4,096 elements", random([4096])),
    Timed(
        "squared-relu-train",
        "2²⁷ elements, forward and backward",
        random([2**27]),
        backward=True,
        useful_bytes=lambda x: 5 * x.nbytes,
    ),
]

as_function = Snippet(
    "as_function.py",
    role="step",
    launcher="squared_relu",
    operation=SQUARED_RELU,
    cases=CASES,
    differentiable=True,
    timed=TIMED,
)
as_triton_op = Snippet(
    "as_triton_op.py",
    role="step",
    launcher="squared_relu",
    operation=SQUARED_RELU,
    cases=CASES,
    differentiable=True,
    timed=TIMED,
)
as_custom_op = Snippet(
    "as_custom_op.py",
    role="step",
    launcher="squared_relu",
    operation=SQUARED_RELU,
    cases=CASES,
    differentiable=True,
    timed=TIMED,
)


as_needed = Snippet(
    "as_needed.py",
    role="step",
    launcher="squared_relu",
    operation=SQUARED_RELU,
    cases=CASES,
    differentiable=True,
    timed=TIMED,
)


in_a_graph = Snippet(
    "in_a_graph.py",
    role="example",
    launcher="model",
    operation=Operation(torch.clone),
    cases=[Case("a ragged length", random([100]))],
)
