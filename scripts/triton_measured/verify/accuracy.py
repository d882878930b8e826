"""Deciding whether a result is as close to the float64 answer as its dtype allows."""

import math
from dataclasses import dataclass

import torch

SLACK = 2  # times PyTorch's own error on the same input
FP32_STEPS = 8  # roundings granted to the fp32 arithmetic inside a kernel, such as `exp` and sums


class Mismatch(Exception):
    """A launcher did something other than what its spec says."""


class Skipped(Exception):
    """This machine cannot make the check."""


@dataclass(frozen=True)
class Accuracy:
    error: float  # ‖result − truth‖ / ‖truth‖
    allowed: float


def errors(result: torch.Tensor, truth: torch.Tensor, scale: float = 0.0) -> tuple[float, float]:
    """The relative error over all elements, and of the worst one, where the truth is finite."""
    if truth.numel() == 0:
        return 0.0, 0.0
    finite = truth.isfinite()
    difference = (result.double() - truth).where(finite, 0.0)
    truth = truth.where(finite, 0.0)
    tiny = torch.finfo(torch.float32).tiny
    size = max(truth.norm().item(), scale * math.sqrt(truth.numel()), tiny)
    largest = max(truth.abs().max().item(), scale, tiny)
    return difference.norm().item() / size, difference.abs().max().item() / largest


def worst_row(result: torch.Tensor, truth: torch.Tensor) -> float:
    """The largest error of any row, relative to that row alone. Rows of zeros are left out."""
    finite = truth.isfinite()
    differences = (result.double() - truth).where(finite, 0.0).norm(dim=-1)
    sizes = truth.where(finite, 0.0).norm(dim=-1)
    return float((differences / sizes).where(sizes > 0, 0.0).max())


def compare(
    name: str,
    result: torch.Tensor,
    pytorch: torch.Tensor,
    truth: torch.Tensor,
    scale: float = 0.0,
    rounding: float | None = None,
    by_row: bool = False,
) -> Accuracy:
    """Raise a Mismatch unless `result` is nearly as good as `pytorch`, judged by `truth`.

    The norm finds a small error in every element; the maximum finds a large error in one. Both
    measure against the whole tensor, so only `by_row` notices that a small row is lost.
    """
    if (result.shape, result.dtype) != (pytorch.shape, pytorch.dtype):
        found, wanted = (f"{tuple(t.shape)} of {t.dtype}" for t in (result, pytorch))
        raise Mismatch(f"{name} is {found}, where PyTorch gives {wanted}")
    if not result.is_floating_point():
        if not torch.equal(result, truth):
            raise Mismatch(f"{name} differs from PyTorch's in {(result != truth).sum()} elements")
        return Accuracy(0.0, 0.0)

    truth = _overflowed(truth, result.dtype)
    for test in (torch.isnan, torch.isposinf, torch.isneginf):
        if count := (test(result) != test(truth)).sum().item():
            raise Mismatch(f"{name} has {count} elements unwritten, or wrongly NaN or infinite")

    if rounding is None:
        rounding = torch.finfo(result.dtype).eps / 2
    floor = rounding + FP32_STEPS * torch.finfo(torch.float32).eps
    ours, theirs = list(errors(result, truth, scale)), list(errors(pytorch, truth, scale))
    if by_row and truth.ndim > 1:
        ours.append(worst_row(result, truth))
        theirs.append(worst_row(pytorch, truth))
    # Where PyTorch itself overflows, it sets no standard, and only the floor is allowed.
    allowed = [SLACK * e + floor if e < math.inf else floor for e in theirs]
    measures = "overall", "at worst", "in one row"
    for measure, error, limit in zip(measures, ours, allowed, strict=False):
        if error > limit:
            raise Mismatch(f"{name} is off by {error:.1e} {measure}; {limit:.1e} is allowed")
    return Accuracy(ours[0], allowed[0])


def _overflowed(truth: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """The truth, with infinity where it is too large for `dtype`."""
    rounded = truth.to(dtype)
    return truth.where(~rounded.isinf(), rounded.double())
