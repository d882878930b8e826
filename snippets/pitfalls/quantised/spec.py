"""Faults of kernels on quantised numbers: the input that hides each, and the one that shows it."""

import torch

from triton_measured.spec import Arguments, Case, Level, Operation, Snippet, random

FP32 = (torch.float32,)
OFF: dict[Level, str] = {"interpreted": "off by", "gpu": "off by"}


def unpacked(words: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    codes = (words[:, None] >> torch.arange(0, 32, 4, device=words.device)) & 15
    return (codes - 8) * scales[:, None]


def words_from(lowest: int) -> Arguments:
    return lambda new: ((new.integers(2**31 - lowest, 16) + lowest).int(), new(16))


signed_shift = Snippet(
    "signed_shift.py",
    role="wrong",
    launcher="unpack",
    operation=Operation(unpacked),
    dtypes=FP32,
    cases=[
        Case("random positive words", words_from(0)),
        Case("words of either sign", words_from(-(2**31)), caught=OFF),
    ],
)

scale_across = Snippet(
    "scale_across.py",
    role="wrong",
    launcher="rescale",
    operation=Operation(lambda total, scale_a, scale_b: total * scale_a[:, None] * scale_b),
    dtypes=FP32,
    cases=[
        Case("equal scales", lambda new: (new(16, 16), new.of([0.5] * 16), new(16))),
        Case("a scale for each row", random([16, 16], [16], [16]), caught=OFF),
    ],
)
