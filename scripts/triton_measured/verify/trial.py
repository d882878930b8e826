"""Running a launcher on one case and holding the results against the reference."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from types import ModuleType
from typing import Any, Protocol

import numpy as np
import torch

from triton_measured.inputs import Inputs
from triton_measured.trace.tracer import trace
from triton_measured.verify import accuracy
from triton_measured.verify.accuracy import Accuracy, Mismatch
from triton_measured.verify.blas import whole_products
from triton_measured.verify.guards import guarded_outputs
from triton_measured.verify.loading import Subject
from triton_measured.vocabulary import Case, Function, Operation

Tensors = dict[str, torch.Tensor]  # "output", "gradient 0", ...


class Judged(Protocol):
    """A launcher, and the module in which it allocates: a snippet, or its CUDA companion."""

    @property
    def launcher(self) -> Function: ...

    @property
    def module(self) -> ModuleType: ...


def is_float_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def leaves_of(arguments: Sequence[Any]) -> list[torch.Tensor]:
    return [a for a in arguments if is_float_tensor(a) and a.requires_grad]


class Trial:
    """One draw of a case's inputs, on which any number of functions can be run and judged."""

    def __init__(self, operation: Operation, case: Case, new: Inputs, backward: bool) -> None:
        self.operation, self.case, self.new, self.backward = operation, case, new, backward
        self.backward &= not case.forward_only
        self.arguments = self._as_leaves(case.arguments(new))
        self.upstream = self._draw_upstream() if self.backward else []

    def run(self, function: Function, arguments: Sequence[Any] | None = None) -> Tensors:
        """The function's outputs and, for a backward trial, the gradient of each input."""
        arguments = self.arguments if arguments is None else arguments
        outputs = as_tuple(function(*arguments, **self.case.options))
        results = {f"output {i}" if i else "output": out for i, out in enumerate(outputs)}
        if self.backward:
            upstream = self.upstream_for(outputs)
            gradients = torch.autograd.grad(outputs, leaves_of(arguments), upstream)
            results |= {f"gradient {i}": gradient for i, gradient in enumerate(gradients)}
        return results

    def upstream_for(self, outputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return [
            (gradient if gradient.shape == out.shape else self._end(gradient)).to(out.dtype)
            for gradient, out in zip(self.upstream, outputs, strict=True)
        ]

    def judge(self, subject: Judged) -> Accuracy:
        """Raise a Mismatch if the launcher is wrong; else return its result nearest the limit."""
        tensors = [a for a in self.arguments if isinstance(a, torch.Tensor)] + self.upstream
        before = [self._end(tensor).detach().clone() for tensor in tensors]
        with guarded_outputs(subject.module), _bounds_checked(self.new.device == "cpu"):
            results = self.run(subject.launcher)
        if not all(map(identical, before, map(self._end, tensors))):
            raise Mismatch("the launcher overwrote an input or an upstream gradient")

        if results.keys() != self.truth.keys():
            raise Mismatch(f"it gives {list(results)}, where PyTorch gives {list(self.truth)}")
        if self.case.expected is not None:
            expected = torch.tensor(self.case.expected, dtype=torch.float64, device=self.new.device)
            accuracy.compare("output", results["output"].detach(), self.pytorch["output"], expected)
        found = self.compare(results)
        if self.case.repeatable:
            again = self.run(subject.launcher)
            if not all(map(identical, results.values(), again.values())):
                raise Mismatch("a second run gave different results")
        return found

    def compare(self, results: Tensors, by_row: bool = False) -> Accuracy:
        """Hold these results against the reference's, and return the one nearest its limit."""
        found = [
            accuracy.compare(
                name,
                self._end(result).detach(),
                self.pytorch[name],
                self.truth[name],
                self.case.scale,
                self.case.rounding,
                by_row,
            )
            for name, result in results.items()
        ]
        return max(found, key=lambda one: one.error / one.allowed if one.allowed else 0.0)

    @cached_property
    def truth(self) -> Tensors:
        return self._reference(torch.float64)

    @cached_property
    def pytorch(self) -> Tensors:
        return self._reference(None)

    def arguments_in(self, dtype: torch.dtype | None) -> list[Any]:
        """For the reference. Contiguous, as the vendor's libraries have their limits on strides."""
        arguments = [
            self._end(a).contiguous() if isinstance(a, torch.Tensor) else a for a in self.arguments
        ]
        arguments = [a.to(dtype or a.dtype) if is_float_tensor(a) else a for a in arguments]
        return self._as_leaves(arguments)

    def _reference(self, dtype: torch.dtype | None) -> Tensors:
        results = self.run(self.operation.reference, self.arguments_in(dtype))
        return {name: result.detach() for name, result in results.items()}

    def _draw_upstream(self) -> list[torch.Tensor]:
        """A gradient for each output. The reference on the meta device tells their shapes."""
        shadows = [a.to("meta") if isinstance(a, torch.Tensor) else a for a in self.arguments]
        outputs = as_tuple(self.operation.reference(*shadows, **self.case.options))
        draw = self.case.upstream or Inputs.__call__
        return [draw(self.new, *output.shape) for output in outputs]

    def _as_leaves(self, arguments: Sequence[Any]) -> list[Any]:
        return [
            a.detach().requires_grad_(self.backward and i not in self.operation.tables)
            if is_float_tensor(a)
            else a
            for i, a in enumerate(arguments)
        ]

    def _end(self, tensor: torch.Tensor) -> torch.Tensor:
        """The part of a tensor that is compared: all of it, unless the case is huge."""
        return tensor[-self.case.last_rows :] if self.case.last_rows and tensor.ndim else tensor


def first_trial(subject: Subject, dtype: torch.dtype, device: str, backward: bool = True) -> Trial:
    """On the spec's first case, with a backward pass only if the file has one."""
    spec, case = subject.spec, subject.spec.cases[0]
    new = Inputs(case.name, dtype, device)
    return Trial(spec.operation, case, new, backward and spec.differentiable)


def as_tuple(returned: Any) -> tuple[torch.Tensor, ...]:
    """A list is one output in parts, from a rival that should not be timed joining them."""
    if isinstance(returned, list):
        return (torch.cat(returned),)
    return returned if isinstance(returned, tuple) else (returned,)


def identical(a: torch.Tensor, b: torch.Tensor) -> bool:
    if a.itemsize == 1:  # fp8 has few operations of its own
        return torch.equal(a.view(torch.uint8), b.view(torch.uint8))
    return bool(((a == b) | ((a != a) & (b != b))).all())


@contextlib.contextmanager
def _bounds_checked(interpreted: bool) -> Iterator[None]:
    """In the interpreter, fail on any access outside the arguments, harmless or not."""
    if not interpreted:
        yield
        return
    with trace() as launches, np.errstate(all="ignore"), whole_products():
        yield
    for launch in launches:
        for access in launch.accesses:
            if count := access.stray.sum():
                raise Mismatch(
                    f"program {access.program[0]} of {launch.kernel} makes a {access.kind} "
                    f"outside its tensors in {count} elements"
                )
