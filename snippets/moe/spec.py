"""The mixture-of-experts layer: what the snippets must equal, and what they are timed on."""

from dataclasses import replace
from math import inf, nan
from types import ModuleType

import torch
from torch import Tensor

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
    with_layouts,
    with_max_autotune,
    with_rivals,
    with_upstream_layouts,
)

from .moe_pytorch import grouped
from .rivals import liger, reference

BF16, HALVES = (torch.bfloat16,), (torch.bfloat16, torch.float16)


def useful_bytes(x: Tensor, gate_up: Tensor, down: Tensor, ids: Tensor, weights: Tensor) -> int:
    """An expert that nobody picked need not be read."""
    in_use = len(ids.unique()) * (gate_up[0].nbytes + down[0].nbytes)
    return 2 * x.nbytes + in_use + ids.nbytes + weights.nbytes


def flops(x: Tensor, gate_up: Tensor, down: Tensor, ids: Tensor, weights: Tensor) -> int:
    return 2 * ids.numel() * (gate_up[0].numel() + down[0].numel())


LAYER = Operation(
    reference,
    rivals={"PyTorch": eager(grouped), "torch.compile": compiled(grouped)},
    useful_bytes=useful_bytes,
    flops=flops,
    bound="compute",
    parameters=[1, 2, 4],
    mixed_dtypes=True,  # only of expert_weights: cases below refuse the other two
    cancels=True,  # a row of the gradient of expert_weights is a few dot products
)


def layer(tokens: int, top_k: int, experts: int, width: int, inner: int) -> Arguments:
    """A router with no favorites, and weights that keep the activations near 1."""

    def arguments(new: Inputs) -> tuple[Tensor, ...]:
        gate_up = new(experts, 2 * inner, width).mul_(max(width, 1) ** -0.5)
        down = new(experts, width, inner).mul_(max(inner, 1) ** -0.5)
        ids = new.integers(2**30, tokens, experts).topk(top_k).indices
        return new(tokens, width), gate_up, down, ids, new(tokens, top_k).sigmoid_()

    return arguments


def changed(arguments: Arguments, position: int, change: Function) -> Arguments:
    return lambda new: tuple(
        change(argument) if i == position else argument for i, argument in enumerate(arguments(new))
    )


def groups_of(*sizes: int) -> Arguments:
    """One pick for each token."""
    ids = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes)).flip(0)[:, None]
    return changed(layer(sum(sizes), 1, len(sizes), 16, 16), 3, lambda old: ids.to(old.device))


def column_major(tensor: Tensor) -> Tensor:
    return tensor.mT.contiguous().mT


def stored_transposed(arguments: Arguments) -> Arguments:
    return changed(changed(arguments, 1, column_major), 2, column_major)


def poisoned(new: Inputs) -> tuple[Tensor, ...]:
    """One token and one expert have diverged, and nobody picks the other diverged expert."""
    x, gate_up, down, _, weights = layer(4, 2, 5, 16, 16)(new)
    x[0, 3], gate_up[3, 5, 5], gate_up[4], down[4] = nan, nan, nan, inf
    return x, gate_up, down, new.of([[0, 0], [1, 2], [2, 3], [2, 1]]).long(), weights


def with_bad_ids(ids: Tensor) -> Tensor:
    ids[0, 0], ids[2, 1], ids[3, 0] = -1, 3, 2**32
    return ids


def far_apart(new: Inputs) -> tuple[Tensor, ...]:
    gate_up, down = new.far_apart(3, 96 * 64).div_(8), new.far_apart(3, 64 * 48).div_(8)
    weights = gate_up.view(3, 96, 64), down.view(3, 64, 48)
    ids = new.of([[1, 2, 0], [0, 1, 2], [2, 0, 1]]).long()
    return new.far_apart(3, 64), *weights, ids, new(3, 3)


SMALL, TALL = layer(5, 2, 3, 32, 16), layer(135, 2, 3, 40, 24)
WAVES = layer(3000, 4, 24, 528, 400)
BAD: dict[str, tuple[str, int, Function]] = {
    "with a batch dimension": ("x", 0, lambda x: x[None]),
    "without its up half": ("gate_up", 1, lambda gate_up: gate_up[:, :16]),
    "in fp32 alone": ("gate_up", 1, Tensor.float),
    "transposed": ("down", 2, lambda down: down.mT.contiguous()),
    "alone in fp32": ("down", 2, Tensor.float),
    "for too few tokens": ("expert_ids", 3, lambda ids: ids[1:]),
    "of float64": ("expert_ids", 3, Tensor.double),
    "as a list": ("expert_ids", 3, Tensor.tolist),
    "on another device": ("expert_ids", 3, lambda ids: ids.to("meta")),
    "for too few picks": ("expert_weights", 4, lambda weights: weights[:, :1]),
}
SHARED = [
    Case("tall strips", TALL),
    Case("odd sizes", layer(4, 3, 3, 67, 35), dtypes=HALVES),
    Case(
        "a strip, none, one more and one less",
        groups_of(128, 0, 129, 127),
        dtypes=HALVES,
        compiled=True,
    ),
    Case("an expert picked twice", changed(SMALL, 3, torch.ones_like), dtypes=HALVES),
    Case("infinities and NaN", poisoned, dtypes=HALVES),
    *(
        Case(f"{name} {fault}", changed(SMALL, position, change), refused=name)
        for fault, (name, position, change) in BAD.items()
    ),
]
MEDIUM = layer(17, 2, 3, 64, 48)
AWKWARD = [
    *with_layouts(MEDIUM, x=0, gate_up=1, down=2, expert_weights=4),
    *with_upstream_layouts(MEDIUM),
]
CASES = [
    *SHARED,
    Case("short strips, in fp32 too", SMALL),
    Case("tall strips of odd sizes", layer(60, 2, 2, 67, 65), dtypes=HALVES),
    Case(
        "tall strips, stored transposed", stored_transposed(layer(60, 2, 2, 16, 24)), dtypes=HALVES
    ),
    Case("activations wider than a block", layer(6, 2, 3, 48, 144), dtypes=HALVES),
    Case("a short last band of strips", layer(1, 9, 9, 72, 8), dtypes=HALVES, forward_only=True),
    Case("ids that name no expert", changed(SMALL, 3, with_bad_ids), forward_only=True),
    Case(
        "transposed ids of int32",
        changed(SMALL, 3, lambda ids: column_major(ids.int())),
        dtypes=HALVES,
    ),
    Case("expert_weights in fp32", changed(TALL, 4, Tensor.float), dtypes=HALVES),
    # Every layout takes one path, by its strides, so the interpreter gets only the hardest.
    *(
        replace(case, dtypes=HALVES if is_hardest else BF16, gpu_only=not is_hardest)
        for case in AWKWARD
        for is_hardest in ["step-sliced" in case.name]
    ),
    *(
        Case("T = {}, K = {}, E = {}, H = {}, I = {}".format(*sizes), layer(*sizes), dtypes=HALVES)
        for sizes in ((0, 2, 3, 8, 8), (3, 0, 3, 8, 8), (3, 2, 3, 0, 8), (3, 2, 3, 8, 0))
    ),
    Case("one token and one expert", layer(1, 1, 1, 16, 16), dtypes=HALVES, forward_only=True),
    Case("tokens and experts 2³¹ apart", far_apart, dtypes=HALVES, last_rows=3),
    Case("many waves", WAVES, gpu_only=True, repeatable=True),
    Case("many waves, stored transposed", stored_transposed(WAVES), dtypes=BF16, gpu_only=True),
    Case("strips of 64", layer(200, 4, 24, 528, 400), dtypes=BF16, gpu_only=True, repeatable=True),
    Case("300 experts", layer(100, 4, 300, 528, 400), dtypes=BF16, gpu_only=True, repeatable=True),
]


def pads_to_the_strips_end(module: ModuleType, device: str) -> None:
    """The other checks fill new memory with set bits, which a table of picks reads as padding."""
    ids, unwritten = torch.tensor([[2, 0], [0, 2], [0, 0]], device=device), 99
    routing = module.empty_routing(ids, 3, 16)
    routing.picks.fill_(unwritten)
    module.sort_picks(ids, routing)
    expected = [[1, 2, 4, 5, *[-1] * 12], [0, 3, *[-1] * 14], [unwritten] * 16]
    if routing.picks.tolist() != expected:
        raise Mismatch(f"the table {routing.picks.tolist()} differs from {expected}")


def qwen(tokens: int) -> Arguments:
    """Qwen3-30B-A3B's layer."""
    return layer(tokens, 8, 128, 2048, 768)


WITH_LIGER = with_rivals(LAYER, {"Liger": liger})
TARGET = Timed(
    "moe-8192",
    "8,192 tokens, 8 of 128 experts, H = 2,048, I = 768",
    qwen(8192),
    operation=with_max_autotune(WITH_LIGER, grouped),
)
TIMED = [
    TARGET,
    Timed(
        "moe-16",
        "16 tokens, 8 of 128 experts",
        qwen(16),
        operation=replace(WITH_LIGER, bound="memory"),
    ),
    Timed(
        "moe-train",
        "8,192 tokens, forward and backward",
        qwen(8192),
        backward=True,
        operation=replace(WITH_LIGER, flops=lambda *arguments: 3 * flops(*arguments)),
        useful_bytes=lambda *arguments: 3 * useful_bytes(*arguments),
    ),
    Timed(
        "moe-transposed", "8,192 tokens, weights stored transposed", stored_transposed(qwen(8192))
    ),
]

atomic = Snippet(
    "moe_atomic.py",
    role="step",
    launcher="moe",
    operation=LAYER,
    cases=[*SHARED, Case("many waves", WAVES, gpu_only=True)],
    dtypes=HALVES,
    timed=[TARGET],
    companions=["moe_pytorch.py"],
)
to_copy = Snippet(
    "moe.py",
    role="copy",
    launcher="moe",
    operation=LAYER,
    cases=CASES,
    differentiable=True,
    scenarios=[Scenario("the padding ends with its strip", pads_to_the_strips_end)],
    timed=TIMED,
)
