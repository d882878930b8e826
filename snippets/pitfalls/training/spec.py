"""Faults of training kernels: the input that hides each one, and the input that shows it."""

import torch

from triton_measured.spec import Arguments, Case, Inputs, Level, Operation, Snippet, random

FP32 = (torch.float32,)
OFF: dict[Level, str] = {"interpreted": "off by", "gpu": "off by"}


def turned(
    x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, positions: torch.Tensor
) -> torch.Tensor:
    (a, b), cos, sin = x.chunk(2, dim=-1), cos[positions], sin[positions]
    return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1)


def tokens_at(*positions: int) -> Arguments:
    return lambda new: (new(len(positions), 8), new(6, 4), new(6, 4), new.of(positions).long())


index_for_position = Snippet(
    "index_for_position.py",
    role="wrong",
    launcher="rotary",
    operation=Operation(turned),
    dtypes=FP32,
    cases=[
        Case("a whole prompt", tokens_at(0, 1, 2, 3)),
        Case("one generated token", tokens_at(4), caught=OFF),
    ],
)


def pooled(products: torch.Tensor, bias: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return ((products + bias).relu().log1p() * mask[:, None]).amax(0)


def of_length(length: int) -> Arguments:
    def arguments(new: Inputs) -> tuple[torch.Tensor, ...]:
        return new(4, 64), new(64), torch.arange(4, device=new.device) < length

    return arguments


padding_wins = Snippet(
    "padding_wins.py",
    role="wrong",
    launcher="pool",
    operation=Operation(pooled),
    dtypes=FP32,
    cases=[Case("no padding", of_length(4)), Case("a padded text", of_length(2), caught=OFF)],
)

cut_gradient = Snippet(
    "cut_gradient.py",
    role="wrong",
    launcher="residual_layer",
    operation=Operation(lambda x: x + x**2),
    dtypes=FP32,
    cases=[
        Case("the output alone", random([100]), forward_only=True),
        Case("the gradient", random([100]), caught=OFF),
    ],
    differentiable=True,
)

repeated_mask = Snippet(
    "repeated_mask.py",
    role="wrong",
    launcher="repeats",
    operation=Operation(lambda x: x.new_zeros(())),
    dtypes=FP32,
    cases=[
        Case("one block", random([32])),
        Case("three blocks, which should differ", random([96]), scale=1.0, caught=OFF),
    ],
)
