"""The grouped matrix product: what the snippets must equal, and what they are timed on."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from math import inf, nan
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F

from triton_measured.spec import (
    Arguments,
    Case,
    Function,
    Inputs,
    Mismatch,
    Operation,
    Scenario,
    Snippet,
    Timed,
    compiled,
    eager,
    prepared,
    with_layouts,
    with_max_autotune,
    with_rivals,
    with_upstream_layouts,
)

BF16, HALVES, FP32 = (torch.bfloat16,), (torch.bfloat16, torch.float16), (torch.float32,)


def reference(x: torch.Tensor, weights: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
    shape = len(x), weights.shape[2]
    if x.is_meta:
        return x.new_empty(shape)
    ends = offsets.tolist()
    if any(end < start for start, end in pairwise([0, *ends])):
        return (x.sum(1, keepdim=True) + weights.sum((0, 1))) * nan  # and so are its gradients
    *groups, rest = x.tensor_split(ends)
    products = [group @ weight for group, weight in zip(groups, weights, strict=True)]
    return F.pad(torch.cat(products), (0, 0, 0, len(rest))) if products else x.new_zeros(shape)


def vendor(x: torch.Tensor, weights: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
    return torch._grouped_mm(x, weights, offs=offsets)


def public(x: torch.Tensor, weights: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
    return F.grouped_mm(x, weights, offs=offsets)


def loop(x: torch.Tensor, weights: torch.Tensor, offsets: torch.Tensor) -> Callable[[], Any]:
    """A cuBLAS call for each group. It is told the sizes, and not charged for waiting for them."""
    groups = list(zip(weights, pairwise([0, *offsets.tolist()]), strict=True))

    def call() -> torch.Tensor:
        y = x.new_empty(len(x), weights.shape[2])
        for weight, (start, end) in groups:
            if start < end:
                torch.mm(x[start:end], weight, out=y[start:end])
        return y

    return call


def useful_bytes(x: torch.Tensor, weights: torch.Tensor, offsets: torch.Tensor) -> int:
    """The weights of an empty group need not be read."""
    in_use = sum(start < end for start, end in pairwise([0, *offsets.tolist()]))
    return x.nbytes + in_use * weights[0].nbytes + len(x) * weights.shape[2] * x.itemsize


GROUPED = Operation(
    reference,
    rivals={
        "PyTorch": eager(vendor),
        "PyTorch, a loop": prepared(loop),
        "torch.compile": compiled(vendor),
    },
    useful_bytes=useful_bytes,
    flops=lambda x, weights, offsets: 2 * x.numel() * weights.shape[2],
    bound="compute",
    parameters=[1],
)
TRAINING = replace(
    GROUPED,
    rivals={"PyTorch": eager(vendor)},
    useful_bytes=lambda x, weights, offsets: 3 * useful_bytes(x, weights, offsets),
    flops=lambda x, weights, offsets: 6 * x.numel() * weights.shape[2],
)


def ending_at(ends: Sequence[int], m: int, n: int, k: int) -> Arguments:
    def arguments(new: Inputs) -> tuple[torch.Tensor, ...]:
        offsets = torch.tensor(ends, dtype=torch.int32, device=new.device)
        return new(m, k), new(len(ends), k, n), offsets

    return arguments


def groups_of(sizes: Sequence[int], n: int, k: int) -> Arguments:
    return ending_at(list(accumulate(sizes)), sum(sizes), n, k)


def uneven(groups: int, rows: int) -> list[int]:
    """Sizes in a scattered order, where the expert of rank r is chosen in proportion to 1 / √r."""
    shares = list(accumulate((1 + 37 * g % groups) ** -0.5 for g in range(groups)))
    ends = [round(rows * share / shares[-1]) for share in shares]
    return [end - start for start, end in pairwise([0, *ends])]


def changed(arguments: Arguments, change: Function) -> Arguments:
    return lambda new: change(*arguments(new))


def as_linear_layers(arguments: Arguments) -> Arguments:
    return changed(arguments, lambda x, weights, ends: (x, weights.mT.contiguous().mT, ends))


def poisoned(x: torch.Tensor, weights: torch.Tensor, offsets: torch.Tensor) -> tuple[Any, ...]:
    """Neither a neighbouring group's rows nor its weights may leak into a result."""
    x[5, 0], x[4, 47], weights[1], weights[2, 0, 3] = nan, inf, nan, -inf
    return x, weights, offsets


def experts_apart(new: Inputs) -> tuple[torch.Tensor, ...]:
    weights = new.far_apart(3, 16 * 16).view(3, 16, 16)
    return new.far_apart(3, 16), weights, new.of([1, 2, 3]).int()


SMALL = groups_of([5, 0, 9], 32, 48)
SHARED = [
    Case("uneven groups", groups_of([3, 0, 145], 48, 80)),
    Case("a strip, one less and one more", groups_of([128, 127, 129], 16, 16), dtypes=HALVES),
    Case("empty groups first and last", groups_of([0, 0, 7, 0], 32, 48)),
    Case("one group", groups_of([9], 32, 48)),
    Case("odd sizes", groups_of([5, 2], 131, 67)),
    Case("infinities and NaN", changed(SMALL, poisoned)),
    *with_layouts(SMALL, x=0, weights=1),
    Case("many waves", groups_of(uneven(24, 9000), 1040, 208), gpu_only=True, repeatable=True),
    Case("widths differ", changed(SMALL, lambda x, w, o: (x[:, :8], w, o)), refused="x"),
    Case("one weight", changed(SMALL, lambda x, w, o: (x, w[0], o)), refused="weights"),
    *(
        Case(f"offsets {fault}", changed(SMALL, change), refused="offsets")
        for fault, change in {
            "too few": lambda x, w, o: (x, w, o[1:]),
            "as a list": lambda x, w, o: (x, w, o.tolist()),
            "of float64": lambda x, w, o: (x, w, o.double()),
            "on another device": lambda x, w, o: (x, w, o.to("meta")),
        }.items()
    ),
]
CASES = [
    SHARED[0],
    Case("rows after the last group", ending_at([5, 5, 9], 140, 48, 48)),
    *SHARED[1:],
    Case("only empty groups", ending_at([0, 0, 0], 14, 32, 48)),
    Case("offsets that decrease", ending_at([9, 5, 14], 14, 32, 48)),
    Case("a negative offset", ending_at([-3, 5, 14], 14, 32, 48)),
    Case("an offset past the end", ending_at([200, 14], 14, 32, 48), dtypes=HALVES),
    Case("offsets of int64", changed(SMALL, lambda x, w, o: (x, w, o.long())), dtypes=HALVES),
    Case(
        "step-sliced offsets", changed(SMALL, lambda x, w, o: (x, w, o.repeat_interleave(2)[::2]))
    ),
    Case("a short last band of strips", groups_of([2] * 9, 144, 16), dtypes=HALVES),
    Case("shared weights", changed(SMALL, lambda x, w, o: (x, w[:1].expand_as(w), o))),
    *(
        Case(f"groups of {sizes}, N = {n}, K = {k}", groups_of(sizes, n, k), dtypes=HALVES)
        for sizes, n, k in (([0, 0], 8, 8), ([3, 2], 0, 8), ([3, 2], 8, 0), ([1], 1, 1))
    ),
    Case("no groups", ending_at([], 4, 8, 8), dtypes=HALVES, forward_only=True),
    Case("several tiles of each weight", groups_of([70, 0, 3], 264, 272), dtypes=HALVES),
    *with_upstream_layouts(SMALL),
    Case("rows and experts 2³¹ apart", experts_apart, dtypes=HALVES, last_rows=3),
    Case("fp32 rows and experts 2³¹ apart", experts_apart, dtypes=FP32, last_rows=3),
    Case(
        "many waves, stored as linear layers",
        as_linear_layers(groups_of(uneven(24, 9000), 1040, 208)),
        dtypes=HALVES,
        gpu_only=True,
    ),
    Case("1,000 groups", groups_of(uneven(1000, 700), 272, 64), dtypes=BF16, gpu_only=True),
    Case(
        "over 2³¹ results",
        groups_of([2**24 + 64], 128, 16),
        dtypes=BF16,
        last_rows=128,
        forward_only=True,
        gpu_only=True,
    ),
]

SIZES = uneven(64, 32768)
UNEVEN = Timed(
    "grouped-matmul", "64 groups, 32,768 rows, N = K = 2,048", groups_of(SIZES, 2048, 2048)
)
TUNED = with_max_autotune(with_rivals(GROUPED, {"F.grouped_mm": eager(public)}), vendor)
TARGET = replace(UNEVEN, operation=TUNED)
TIMED = [
    TARGET,
    Timed(
        "grouped-transposed",
        "64 groups, weights stored as [G, N, K]",
        as_linear_layers(UNEVEN.arguments),
    ),
    Timed(
        "grouped-train",
        "64 groups, forward and backward",
        UNEVEN.arguments,
        backward=True,
        operation=TRAINING,
    ),
    Timed(
        "grouped-few",
        "8 groups, 8,192 rows, N = 14,336, K = 4,096",
        as_linear_layers(groups_of(uneven(8, 8192), 14336, 4096)),
    ),
    Timed(
        "grouped-one-token",
        "one row in each of 8 groups of 64, N = K = 2,048",
        groups_of([1, 0, 0, 0, 0, 0, 0, 0] * 8, 2048, 2048),
        operation=replace(GROUPED, bound="memory"),
    ),
    *(
        Timed(
            f"grouped-rows-{m}",
            f"64 groups, {m:,} rows, N = K = 2,048",
            groups_of(uneven(64, m), 2048, 2048),
            sweep="Rows in all",
            size=m,
        )
        for m in (64, 512, 4096, 16384, 65536)
    ),
]


def from_a_new_thread(module: ModuleType, device: str) -> None:
    """Descriptors need a CUDA context, which a thread lacks if it finds its memory in the cache."""
    call = partial(module.grouped_matmul, *SMALL(Inputs("thread", torch.bfloat16, device)))
    expected = call().cpu()
    with ThreadPoolExecutor(1) as thread:
        if not thread.submit(call).result().cpu().equal(expected):
            raise Mismatch("a new thread got another result")


NEW_THREAD = Scenario("from a new thread", from_a_new_thread, gpu_only=True)
worst_case = Snippet(
    "grouped_worst_case.py",
    role="step",
    launcher="grouped_matmul",
    operation=GROUPED,
    cases=SHARED,
    dtypes=HALVES,
    timed=[TARGET],
)
strips = Snippet(
    "grouped_strips.py",
    role="step",
    launcher="grouped_matmul",
    operation=GROUPED,
    cases=SHARED,
    dtypes=HALVES,
    timed=[TARGET],
)
to_copy = Snippet(
    "grouped_matmul.py",
    role="copy",
    launcher="grouped_matmul",
    operation=GROUPED,
    cases=CASES,
    differentiable=True,
    scenarios=[NEW_THREAD],
    timed=TIMED,
)
