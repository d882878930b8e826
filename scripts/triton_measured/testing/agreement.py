"""Whether one result is near enough to the reference's. verify/accuracy.py has the rule."""

from collections.abc import Sequence

import torch
from torch import Tensor

from triton_measured.inputs import Inputs
from triton_measured.testing.variants import EXAMPLE, LARGE, VALUES, Variant
from triton_measured.trace.faults import Fault
from triton_measured.verify import accuracy

# Derived inputs are there to find faults, not lost digits, so they get higher floors.
DERIVED_ROUNDINGS, DERIVED_FLOOR, AWKWARD_VALUES_FLOOR = 4, 1e-4, 3e-3


class Failure(Exception):
    """`symptom` sorts failures, so that shrinking keeps to one."""

    def __init__(self, symptom: str, message: str, fault: Fault | None = None) -> None:
        super().__init__(message)
        self.symptom, self.fault = symptom, fault


def nudge(x: Tensor, seed: str, variant: Variant, dtype: torch.dtype | None) -> Tensor:
    """Each element, moved by one rounding. No kernel can be asked to tell the two inputs apart."""
    if not x.is_floating_point() or x.itemsize == 1:
        return x
    step = torch.finfo(torch.float32).eps if variant == EXAMPLE else torch.finfo(x.dtype).eps / 2
    signs = Inputs(seed, torch.float64, "cpu")(*x.shape).sign().to(x.device)
    return (x.double() * (1 + step * signs)).to(dtype or x.dtype)


def limits(
    variant: Variant, dtype: torch.dtype, truth: Tensor, nudged: Sequence[Tensor], usual: float
) -> tuple[float, float]:
    """The `scale` and `rounding` of `accuracy.compare`, for a result of this dtype.

    nudged: the truth for nudged inputs. usual: the size of its elements for the example, by which
    it is judged where its terms cancel.
    """
    scale, rounding = 0.0, torch.finfo(dtype).eps / 2
    if variant != EXAMPLE:
        scale = usual * (100 if variant.change == LARGE else 1)
        floor = AWKWARD_VALUES_FLOOR if variant.change in VALUES else DERIVED_FLOOR
        rounding = DERIVED_ROUNDINGS * rounding + floor
    rounding += torch.finfo(truth.dtype).eps  # for a reference that rounds its own result
    truth = truth.double()
    near = [x.double() for x in nudged if x.shape == truth.shape]
    moves = (max(accuracy.errors(x.where(x.isfinite(), truth), truth, scale)) for x in near)
    return scale, rounding + accuracy.SLACK * max(moves, default=0.0)


def compare_floats(
    name: str, result: Tensor, pytorch: Tensor, truth: Tensor, scale: float, rounding: float
) -> None:
    truth = truth.double()
    if result.itemsize == 1:  # fp8 has few operations of its own
        result, pytorch = result.float(), pytorch.float()
    try:
        accuracy.compare(name, result, pytorch, truth, scale, rounding)
    except accuracy.Mismatch as mismatch:
        message, error = str(mismatch), max(accuracy.errors(result, truth, scale))
        symptom = "digits" if error < 0.01 else "off"
        if "NaN" in message:
            symptom, message = "not finite", f"{name} is unwritten, or wrongly NaN or infinite"
        raise Failure(symptom, message + _worst(result, truth)) from None


def compare_integers(
    name: str, result: Tensor, pytorch: Tensor, truth: Tensor, off_by: int
) -> None:
    """Where rounding decides an integer, the answer in either precision will do."""
    gaps = [(result.long() - x.long()).abs() for x in (pytorch, truth)]
    if count := int((torch.minimum(*gaps) > off_by).sum()):
        by = f" by more than {off_by}" * bool(off_by)
        message = f"{name} differs{by} in {count:,} of {result.numel():,} elements"
        raise Failure("off", message + _worst(result, truth))


def _worst(result: Tensor, truth: Tensor) -> str:
    gaps = (result.double() - truth.double()).abs().nan_to_num(torch.inf)
    gaps = gaps.where((result != truth) & ~(result.isnan() & truth.isnan()), -1)
    index = tuple(map(int, torch.unravel_index(gaps.argmax(), gaps.shape)))
    ours, theirs = (x[index].item() for x in (result, truth))
    style = ".6g" if result.is_floating_point() else ""
    place = f"At {list(index)} it" if index else "It"
    return f". {place} is {ours:{style}}, and should be {theirs:{style}}"
