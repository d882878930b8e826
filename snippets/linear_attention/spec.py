"""Linear attention and the gated delta rule: their cases, and what they are timed on."""

from dataclasses import replace
from math import inf
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from triton_measured.spec import (
    FLOATS,
    LAYOUTS,
    Arguments,
    Case,
    Function,
    Inputs,
    Operation,
    Snippet,
    Timed,
    compiled,
    eager,
    max_autotuned,
    with_rivals,
)

from .reference import (
    CHUNK,
    delta_parts,
    delta_step,
    flash_linear_attention,
    gated_delta_rule,
    in_parts,
    linear_attention,
    linear_parts,
    linear_step,
)

BF16, FP16, FP32 = ((dtype,) for dtype in FLOATS)
NAMES = "q", "k", "v", "g", "beta", "scale", "initial_state"


def heads(batch: int, n_tokens: int, n_heads: int, width: int, width_v: int = 0) -> Arguments:
    """Unit keys, and decays of about 0.97, so that a state lasts from chunk to chunk."""

    def arguments(new: Inputs) -> tuple[Tensor, ...]:
        q, k, v = (new(batch, n_tokens, n_heads, d) for d in (width, width, width_v or width))
        g, beta = new(batch, n_tokens, n_heads), new(batch, n_tokens, n_heads)
        k.copy_(F.normalize(k.float(), dim=-1))
        return q, k, v, F.logsigmoid(g.float() + 4), beta.sigmoid_()

    return arguments


def without_beta(arguments: Arguments) -> Arguments:
    return lambda new: arguments(new)[:4]


def with_state(arguments: Arguments, dtype: torch.dtype | None = None) -> Arguments:
    def extended(new: Inputs) -> tuple[Any, ...]:
        q, k, v, g, beta = arguments(new)
        return q, k, v, g, beta, 0.3, new(len(k), *k.shape[2:], v.shape[3]).to(dtype or k.dtype)

    return extended


def changed(arguments: Arguments, **changes: Function) -> Arguments:
    """Each change takes `new` and the argument of that name, and returns its replacement."""
    return lambda new: tuple(
        changes[name](new, x) if name in changes else x
        for name, x in zip(NAMES, arguments(new), strict=False)
    )


def bytes_moved(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> int:
    return sum(x.nbytes for x in (q, k, v, v, *rest) if isinstance(x, Tensor))


LINEAR = Operation(
    linear_attention,
    rivals={
        "PyTorch": eager(linear_attention),
        "torch.compile": in_parts(linear_attention, compiled(linear_parts), compiled(linear_step)),
    },
    useful_bytes=bytes_moved,
    flops=lambda q, *_: 4 * q.numel() * (q.shape[3] + CHUNK),
    parameters=[3],
    mixed_dtypes=True,
)
WHOLE = heads(4, 4096, 32, 128)
LINEAR_TIMED = [Timed("linear-attention", "[4, 4096, 32, 128]", without_beta(WHOLE))]
LINEAR_REFUSALS = [
    Case("heads of 24", without_beta(heads(1, 2, 1, 24)), awkward=True),
    Case("a g too short", lambda new: (*heads(1, 2, 1, 16)(new)[:3], new(1, 1, 1)), refused="g"),
]
LINEAR_LARGE = Case("heads of 128", without_beta(heads(2, 256, 3, 128)), gpu_only=True)

linear_recurrent = Snippet(
    "linear_recurrent.py",
    role="step",
    launcher="linear_attention",
    operation=LINEAR,
    cases=[Case("two strips", without_beta(heads(2, 3, 2, 32))), LINEAR_LARGE, *LINEAR_REFUSALS],
    timed=LINEAR_TIMED,
)
linear_chunked = Snippet(
    "linear_chunked.py",
    role="step",
    launcher="linear_attention",
    operation=LINEAR,
    cases=[
        Case("two chunks", without_beta(heads(2, 32, 2, 32)), {"chunk": 16}),
        Case("a ragged last chunk", without_beta(heads(1, 70, 1, 16)), awkward=True),
        LINEAR_LARGE,
        *LINEAR_REFUSALS,
    ],
    timed=LINEAR_TIMED,
)

# The gated delta rule

DELTA = Operation(
    gated_delta_rule,
    rivals={
        "PyTorch": eager(gated_delta_rule),
        "torch.compile": in_parts(gated_delta_rule, compiled(delta_parts), compiled(delta_step)),
        "flash-linear-attention": flash_linear_attention,
    },
    useful_bytes=bytes_moved,
    flops=lambda q, *_: 2 * q.numel() * (3 * q.shape[3] + 4 * CHUNK),
    cancels=True,
    tables=[5],  # the scale. With it listed, the gates and the state need not have q's dtype
)


def in_layout(layout: Function, *names: str) -> Arguments:
    """An expanded tensor keeps the values of its first row."""

    def relaid(new: Inputs, x: Tensor) -> Tensor:
        if layout is Inputs.expanded:
            return x[:, :1, :1].expand(x.shape)
        return layout(new, *x.shape).to(x.dtype).copy_(x)

    return changed(with_state(heads(1, 3, 2, 16)), **dict.fromkeys(names, relaid))


def cleared(new: Inputs, g: Tensor) -> Tensor:
    g[:, 3], g[:, 17], g[:, 18] = -inf, -1e30, -inf
    return g


def alike(new: Inputs, k: Tensor) -> Tensor:
    return F.normalize(k[:, :1] + 0.2 * k, dim=-1)


def side_by_side(arguments: Arguments) -> Arguments:
    """q, k and v as parts of one projection's output."""

    def split(new: Inputs) -> tuple[Tensor, ...]:
        q, k, v, g, beta = arguments(new)
        return *torch.cat([q, k, v], 2).chunk(3, 2), g, beta

    return split


def far_apart(new: Inputs, x: Tensor) -> Tensor:
    return new.far_apart(x.shape[1], x.shape[3]).view(x.shape).copy_(x)


def on_gpu(name: str, arguments: Arguments, dtypes: Any = BF16) -> Case:
    return Case(name, arguments, dtypes=dtypes, gpu_only=True, repeatable=True)


def refused(name: str, fault: str, change: Function) -> Case:
    arguments = changed(with_state(heads(1, 3, 2, 16)), **{name: lambda new, x: change(x)})
    return Case(f"{name} {fault}", arguments, refused=name)


SMALL, TYPICAL = with_state(heads(1, 20, 1, 16)), with_state(heads(2, 300, 3, 128), torch.float32)
ODD = {"beta": lambda new, beta: (4 * beta).floor() / 2}  # 0, 0.5, 1 and 1.5
# The interpreter's chunks have 16 tokens, and its strips 16 columns.
DELTA_CASES = [
    Case("ragged chunks and heads", with_state(heads(1, 19, 1, 12, 10))),
    Case("several heads and strips, from zero", heads(2, 17, 2, 20, 18), dtypes=FP32),
    *(Case(f"shape {s}", with_state(heads(*s, 16)), dtypes=FP32) for s in ((1, 1, 1), (1, 0, 1))),
    Case("no sequences", with_state(heads(0, 3, 1, 16)), dtypes=FP32),
    Case("a state that is cleared", changed(SMALL, g=cleared), dtypes=FP32),
    Case("keys alike, beta from 0 to 1.5", changed(SMALL, k=alike, **ODD), dtypes=FP32),
    Case("an fp32 state", with_state(heads(1, 3, 1, 16), torch.float32), dtypes=FP16),
    *(
        Case(f"all {name}", in_layout(layout, *NAMES[:5], NAMES[6]), dtypes=FP32, upstream=layout)
        for name, layout in LAYOUTS.items()
    ),
    Case("q, k and v side by side", side_by_side(heads(1, 3, 2, 16)), dtypes=FP32),
    Case(
        "tokens 2³⁰ apart",
        changed(heads(1, 3, 1, 16), k=far_apart),
        dtypes=FP32,
        last_rows=1,
    ),
    on_gpu("heads of 128", TYPICAL, FLOATS),
    on_gpu("heads of 128, cleared", changed(TYPICAL, g=cleared)),
    on_gpu("heads of 128, fast decay", changed(TYPICAL, g=lambda new, g: 100 * g)),
    on_gpu("heads of 128, keys alike", changed(TYPICAL, k=alike, **ODD)),
    on_gpu("heads of 128 that fill the card", heads(5, 200, 16, 128)),
    *(
        on_gpu(f"keys of {k}, values of {v}", heads(2, 200, 2, k, v))
        for k, v in ((64, 64), (96, 192), (256, 256))
    ),
    on_gpu("over 65,535 heads", with_state(heads(2, 2, 32769, 16)), FP32),
    refused("q", "with no heads", lambda q: q[:, :, 0]),
    refused("k", "of another dtype", lambda k: k.half() if k.itemsize == 4 else k.float()),
    refused("k", "too narrow", lambda k: k[..., :8]),
    refused("v", "too wide", lambda v: v.repeat(1, 1, 1, 17)),
    refused("v", "with more heads", lambda v: v.repeat(1, 1, 2, 1)),
    refused("g", "for each channel", lambda g: g[..., None].expand(1, 3, 2, 16)),
    refused("beta", "too short", lambda beta: beta[:, :2]),
    refused("initial_state", "with no batch", lambda state: state[0]),
    refused("scale", "as a tensor", torch.tensor),
]

# Inductor's cache of generated code looks only at shapes and strides. It would give q @ k.mT the
# kernel of k @ k.mT, which has one input, and the launch would raise a TypeError.
TUNED_PARTS = max_autotuned(delta_parts, enable_caching_generated_triton_templates=False)
TUNED = in_parts(gated_delta_rule, TUNED_PARTS, max_autotuned(delta_step))
# All have 32 heads of 128, so that flash-linear-attention tunes its kernels once.
MAIN = Timed(
    "delta-rule",
    "[4, 4096, 32, 128]",
    WHOLE,
    operation=with_rivals(DELTA, {"torch.compile, max-autotune": TUNED}),
)
OTHERS = [
    Timed(
        "delta-rule-train",
        "[4, 4096, 32, 128], forward and backward",
        WHOLE,
        backward=True,
        useful_bytes=lambda q, *_: 11 * q.nbytes,
        operation=replace(DELTA, flops=lambda q, *_: 6 * q.numel() * (3 * q.shape[3] + 4 * CHUNK)),
    ),
    Timed(
        "delta-rule-one",
        "[1, 8192, 32, 128], parts of one projection",
        side_by_side(heads(1, 8192, 32, 128)),
    ),
]

delta_recurrent = Snippet(
    "delta_recurrent.py",
    role="step",
    launcher="gated_delta_rule",
    operation=DELTA,
    cases=[
        Case("two strips", heads(2, 3, 2, 32)),
        Case("heads of 128", heads(2, 200, 3, 128), gpu_only=True),
        Case("heads of 24", heads(1, 2, 1, 24), awkward=True),
    ],
    timed=[MAIN],
)
delta = Snippet(
    "gated_delta_rule.py",
    role="copy",
    launcher="gated_delta_rule",
    operation=DELTA,
    cases=DELTA_CASES,
    differentiable=True,
    timed=[MAIN, *OTHERS],
)
