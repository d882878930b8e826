"""What gated_linear.py must equal, and on which inputs."""

from dataclasses import replace
from importlib import import_module, reload
from types import ModuleType

import torch
import torch.nn.functional as F
from torch import Tensor

from triton_measured.spec import Arguments, Case, Operation, with_layouts, with_upstream_layouts

FP16, BF16 = (torch.float16,), (torch.bfloat16,)


def reference(gate: Tensor, up: Tensor, weight: Tensor, activation: str = "silu") -> Tensor:
    active = F.silu(gate) if activation == "silu" else F.gelu(gate, approximate="tanh")
    return F.linear(active * up, weight)


def sized(*shape: int, out: int) -> Arguments:
    """The weight is scaled so that the result is about as large as the gated product."""
    return lambda new: (new(*shape), new(*shape), new(out, shape[-1]).mul_(shape[-1] ** -0.5))


def one_backward(module: ModuleType) -> None:
    """Large enough that Hopper gets the kernel."""
    reload(import_module("swiglu"))  # or it would keep what it compiled for the last target
    gate, weight, dy = (
        torch.empty(shape, dtype=torch.bfloat16) for shape in ((2048, 4096), (64, 4096), (2048, 64))
    )
    module.gate_gradients(gate, gate, weight, dy, "silu")


SMALL = sized(5, 32, out=16)
GATED_LINEAR = Operation(reference, parameters=(2,))
GATED_CASES = [
    Case("five tokens", SMALL, forward_only=True),
    Case("ragged tiles", sized(2, 65, 400, out=80)),
    Case("GeGLU", SMALL, {"activation": "gelu_tanh"}, FP16),
    Case("widths that the kernel does not take", sized(5, 20, out=12), dtypes=FP16),
    Case("one token", sized(32, out=16), dtypes=FP16),
    Case("no tokens", sized(0, 32, out=16), dtypes=FP16),
    Case("autocast", SMALL, dtypes=FP16, autocast=True),
    *(replace(case, dtypes=FP16) for case in with_layouts(SMALL, gate=0, weight=2)),
    *(replace(case, dtypes=FP16) for case in with_upstream_layouts(SMALL)),
    Case(
        "several tiles for each SM", sized(3001, 4112, out=1024), dtypes=BF16, repeatable=True,
        gpu_only=True,
    ),
    Case("another width", lambda new: (*SMALL(new)[:2], new(16, 48)), refused="weight"),
    Case("fewer rows of up", lambda new: (new(6, 32), *SMALL(new)[1:]), refused="up"),
    Case("ReLU", SMALL, {"activation": "relu"}, refused="activation"),
]  # fmt: skip
