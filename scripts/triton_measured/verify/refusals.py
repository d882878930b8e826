"""Bad inputs, and the requirement that a launcher refuses each by name."""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from triton_measured.inputs import Inputs
from triton_measured.verify.accuracy import Mismatch
from triton_measured.verify.loading import Subject
from triton_measured.verify.trial import is_float_tensor
from triton_measured.vocabulary import FLOATS, Arguments, Case

Spoiler = Callable[[torch.Tensor], Any]


def derived_bad_cases(subject: Subject, interpreted: bool) -> Iterator[Case]:
    """The snippet's first case, spoiled in each way that every launcher must notice."""
    first = subject.spec.cases[0]
    names = list(inspect.signature(subject.launcher).parameters)
    sample = first.arguments(Inputs(first.name, torch.float32, "cpu"))
    positions = [i for i, argument in enumerate(sample) if is_float_tensor(argument)]
    dtypes = (*FLOATS, *subject.spec.dtypes)  # a case runs in the first that the snippet takes

    spoilers: dict[str, Spoiler] = {
        "of integers": torch.Tensor.int,
        "as a list": torch.Tensor.tolist,
    }
    if not interpreted:
        spoilers["on the CPU"] = torch.Tensor.cpu
    if not subject.spec.differentiable:
        spoilers["needing a gradient"] = torch.Tensor.requires_grad_
    if len(positions) > 1:
        spoilers["on another device"] = lambda tensor: tensor.to("meta")
    operation = subject.spec.operation
    free = operation.parameters if operation.mixed_dtypes else ()
    alike = [position for position in positions if position not in free]

    for position in positions:
        must_match = len(alike) > 1 and position in alike and not operation.tables
        other_dtype = {"of another dtype": _in_another_dtype} if must_match else {}
        for fault, spoil in (spoilers | other_dtype).items():
            arguments = _spoiled(first.arguments, [position], spoil)
            name = names[position]
            yield Case(f"{name} {fault}", arguments, first.options, dtypes, refused=name)

    unsupported = [dtype for dtype in FLOATS if dtype not in subject.spec.dtypes]
    if interpreted and torch.bfloat16 not in unsupported:
        unsupported.append(torch.bfloat16)
    for dtype in unsupported:
        arguments = _spoiled(first.arguments, positions, lambda t, dtype=dtype: t.to(dtype))  # type: ignore[misc]
        name = names[positions[0]]
        yield Case(f"unsupported {dtype}", arguments, first.options, dtypes, refused=name)


def _in_another_dtype(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.dtype == torch.half else tensor.half()


def _spoiled(arguments: Arguments, positions: list[int], spoil: Spoiler) -> Arguments:
    return lambda new: tuple(
        spoil(argument) if i in positions else argument for i, argument in enumerate(arguments(new))
    )


def require_refusal(subject: Subject, case: Case, new: Inputs) -> None:
    arguments = case.arguments(new)
    try:
        subject.launcher(*arguments, **case.options)
    except (TypeError, ValueError) as error:
        if not re.search(rf"\b{case.refused}\b", str(error)):
            raise Mismatch(f"the error does not name {case.refused}: {error}") from error
    else:
        raise Mismatch("bad input was accepted")
