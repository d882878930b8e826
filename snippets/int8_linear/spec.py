"""Linear layers in int8: the cases that the snippets must pass, and what they are timed on."""

from dataclasses import replace
from math import inf, nan

import torch
import torch.nn.functional as F
from torch import Tensor

from triton_measured.spec import (
    Arguments,
    Case,
    Function,
    Inputs,
    Needs,
    Operation,
    Snippet,
    Timed,
    compiled,
    eager,
    prepared,
    with_layouts,
    with_max_autotune,
)

from .reference import (
    int_mm,
    mxfp4_product,
    mxfp4_widened,
    reference,
    unquantised,
    with_block_scales,
)

HALVES = (torch.bfloat16, torch.float16)


def useful_bytes(x: Tensor, codes: Tensor, scales: Tensor) -> int:
    return x.nbytes + codes.nbytes + scales.nbytes + len(x) * len(codes) * x.itemsize


def flops(x: Tensor, codes: Tensor, scales: Tensor) -> int:
    return 2 * x.numel() * len(codes)


BF16 = {"PyTorch, bf16 weights": prepared(unquantised)}
COMPOSED = {"PyTorch, composed": eager(int_mm)}
RIVALS = BF16 | COMPOSED | {"torch.compile": compiled(int_mm)}
INT8 = Operation(reference, RIVALS, useful_bytes, flops, "compute", tables=[2])
FEW_ROWS = replace(INT8, bound="memory")
AGAINST_BF16 = replace(INT8, rivals=BF16)
BLOCKS = replace(AGAINST_BF16, reference=with_block_scales)


def sized(m: int, n: int, k: int, pitch: int = 0) -> Arguments:
    """Codes take all 256 values, in rows `pitch` bytes apart. Scales differ by up to ten times."""

    def arguments(new: Inputs) -> tuple[Tensor, ...]:
        codes = (new.integers(256, n, pitch or k) - 128).to(torch.int8)[:, :k]
        return new(m, k), codes, (new.integers(100, n) + 10) / 100_000

    return arguments


def like_a_layer(m: int, n: int, k: int) -> Arguments:
    """Normal weights, as `quantize` would round and lay them out."""

    def arguments(new: Inputs) -> tuple[Tensor, ...]:
        codes = new(n, -(-k // 128) * 128).mul_(32).round_().clamp_(-127, 127).to(torch.int8)
        return new(m, k), codes[:, :k], (new.integers(100, n) + 10) / 100_000

    return arguments


SMALL = sized(3, 24, 48)


def changed(change: Function, arguments: Arguments = SMALL) -> Arguments:
    return lambda new: change(*arguments(new))


def with_bias(arguments: Arguments) -> Arguments:
    return lambda new: (*(found := arguments(new)), new(len(found[1])))


def with_specials(x: Tensor, codes: Tensor, scales: Tensor) -> tuple[Tensor, ...]:
    x[0, 40], x[1, 0], scales[5], scales[7] = inf, nan, nan, 0
    return x, codes, scales


def ties(new: Inputs) -> tuple[Tensor, ...]:
    """The scale is 1, and the weights copy each code out."""
    codes = torch.eye(6, dtype=torch.int8, device=new.device)
    return new.of([[127, 0.5, 1.5, 2.5, -2.5, -0.75]]), codes, new.of([1] * 6).float()


def largest_sum(k: int) -> Arguments:
    return changed(lambda x, c, s: (x.fill_(1), c.fill_(-128), s), sized(1, 2, k))


CODE_LAYOUTS = {
    "transposed": lambda codes: codes.T.contiguous().T,
    "step-sliced": lambda codes: codes.repeat_interleave(2, dim=1)[:, ::2],
    "offset": lambda codes: F.pad(codes.flatten(), (1, 0))[1:].view(codes.shape),
    "expanded": lambda codes: codes[:1].expand(codes.shape),
}
SCALE_LAYOUTS = {
    "step-sliced": lambda scales: scales.repeat_interleave(2)[::2],
    "offset": lambda scales: F.pad(scales, (1, 0))[1:],
    "expanded": lambda scales: scales[:1].expand(scales.shape),
}
CASES = [
    Case("ragged tiles", sized(5, 70, 272)),
    Case("odd sizes", sized(17, 33, 129), dtypes=HALVES, compiled=True),
    Case("one by one", sized(1, 1, 1)),
    Case("ties go to the even code", ties, expected=[[127, 0, 2, 2, -2, -1]]),
    Case("small values, and zeros", changed(lambda x, *w: (x * x.new([[0], [1e-3], [1]]), *w))),
    Case("a long row", sized(2, 8, 8208), dtypes=HALVES),
    *(Case(f"sizes {s}", sized(*s), awkward=True) for s in ((0, 8, 16), (2, 0, 16), (2, 8, 0))),
    Case("a vector", changed(lambda x, *weights: (x[0], *weights)), awkward=True),
    Case("a batch", changed(lambda x, *weights: (x.expand(2, 3, 48), *weights)), awkward=True),
    Case("inner sizes differ", changed(lambda x, *weights: (x[:, :32], *weights)), refused="x"),
    Case("a sum that could overflow", largest_sum(2**17 + 1), refused="x"),
    Case("unsigned codes", changed(lambda x, c, s: (x, c.byte(), s)), refused="codes"),
    Case("codes elsewhere", changed(lambda x, c, s: (x, c.to("meta"), s)), refused="codes"),
    Case("too few scales", changed(lambda x, c, s: (x, c, s[:5])), refused="scales"),
    Case("scales in fp16", changed(lambda x, c, s: (x, c, s.half())), refused="scales"),
    Case("transposed x", changed(lambda x, *w: (x.T.contiguous().T, *w)), awkward=True),
]
FOR_THE_COPY = [
    Case("a bias", with_bias(SMALL)),
    Case("a bias in fp32", changed(lambda *a: (*a[:3], a[3].float()), with_bias(SMALL))),
    Case("a bias and no inputs", with_bias(sized(2, 8, 0)), awkward=True),
    Case("too short a bias", lambda new: (*SMALL(new), new(23)), refused="bias"),
    Case("infinities and NaN", changed(with_specials)),
    Case("padded rows of codes", sized(3, 24, 41, pitch=128), awkward=True),
    *with_layouts(with_bias(SMALL), vectors=["bias"], x=0, bias=3)[1:],
    *(
        Case(f"{name} codes", changed(lambda x, c, s, f=f: (x, f(c), s)), awkward=True)
        for name, f in CODE_LAYOUTS.items()
    ),
    *(
        Case(f"{name} scales", changed(lambda x, c, s, f=f: (x, c, f(s))), awkward=True)
        for name, f in SCALE_LAYOUTS.items()
    ),
    Case("rows 2³⁰ apart", lambda new: (new.far_apart(3, 48), *SMALL(new)[1:]), last_rows=24),
    Case("large tiles", with_bias(sized(100, 250, 16)), dtypes=HALVES),
    Case("the largest sum", largest_sum(2**17), gpu_only=True),
    Case("many waves", sized(4000, 4104, 528), repeatable=True, gpu_only=True, compiled=True),
    *(
        Case(f"a layer of {s}", sized(*s), dtypes=HALVES[:1], repeatable=True, gpu_only=True)
        for s in ((8, 2048, 14336), (50, 14336, 4096), (200, 1536, 8960), (700, 3001, 777))
    ),
    Case("over 2³¹ results", sized(2**24 + 64, 128, 16), last_rows=128, gpu_only=True),
]


def timed(name: str, m: int, n: int, k: int, operation: Operation = INT8) -> Timed:
    return Timed(name, f"{m:,} × {n:,} × {k:,}", like_a_layer(m, n, k), operation=operation)


TARGET = timed("int8-linear", 4096, 14336, 4096, with_max_autotune(INT8, int_mm))
OTHERS = [
    timed("int8-one-row", 1, 14336, 4096, FEW_ROWS),
    timed("int8-narrow", 16, 4096, 14336, FEW_ROWS),
    timed("int8-small", 8, 768, 768, FEW_ROWS),
    timed("int8-ragged", 3000, 4104, 4088),
    timed("int8-odd", 700, 50257, 768, AGAINST_BF16),  # torch._int_mm refuses this N
    Timed(
        "int8-transposed",
        "4,096³, x transposed",
        changed(lambda x, *weights: (x.T, *weights), like_a_layer(4096, 4096, 4096)),
        operation=replace(INT8, rivals=BF16 | COMPOSED),
    ),
]
SWEEP = [
    Timed(
        f"int8-rows-{m}",
        f"{m:,} × 14,336 × 4,096",
        like_a_layer(m, 14336, 4096),
        operation=AGAINST_BF16,
        sweep="Rows of x",
        size=m,
    )
    for m in (1, 16, 64, 256, 1024, 4096)
]


def in_mxfp4(m: int, n: int, k: int) -> Arguments:
    """Every code, and scales of 1/2 to 2, so that fp32 holds each sum exactly."""

    def matrix(new: Inputs, rows: int) -> tuple[Tensor, Tensor]:
        return new.integers(256, rows, k // 2).byte(), (new.integers(3, rows, k // 32) + 126).byte()

    return lambda new: (*matrix(new, m), *matrix(new, n))


simple = Snippet(
    "int8_simple.py",
    role="step",
    launcher="int8_linear",
    operation=INT8,
    cases=CASES,
    timed=[TARGET],
)
to_copy = Snippet(
    "int8_linear.py",
    role="copy",
    launcher="int8_linear",
    operation=INT8,
    cases=[*CASES, *FOR_THE_COPY],
    timed=[TARGET, *OTHERS, *SWEEP],
)
blocks = Snippet(
    "int8_blocks.py",
    role="example",
    launcher="int8_linear",
    operation=BLOCKS,
    cases=[
        Case("ragged tiles", sized(37, 144, 384)),
        Case("many tiles", sized(1000, 2064, 4096), dtypes=HALVES, gpu_only=True),
    ],
    timed=[timed("int8-block-scales", 4096, 14336, 4096, BLOCKS)],
)
microscaled = Snippet(
    "mxfp4_matmul.py",
    role="example",
    launcher="mxfp4_matmul",
    operation=Operation(
        mxfp4_product,
        rivals={"PyTorch, bf16 inputs": prepared(mxfp4_widened)},
        useful_bytes=lambda *a: sum(t.nbytes for t in a) + 4 * len(a[0]) * len(a[2]),
        flops=lambda x, x_scales, w, w_scales: 4 * x.numel() * len(w),
        bound="compute",
    ),
    dtypes=[torch.float32],
    cases=[Case("six tiles", in_mxfp4(256, 384, 512))],
    timed=[Timed("mxfp4-4096", "4,096³", in_mxfp4(4096, 4096, 4096), dtype=torch.float32)],
    needs=Needs("an NVIDIA card", lambda capability: True, interpreter=False),
)
